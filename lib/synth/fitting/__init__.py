"""The tuning of `marginals`. Nothing here sees a private row: it is told only noisy tables."""
