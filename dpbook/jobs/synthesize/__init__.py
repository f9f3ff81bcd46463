"""The `synthesize` job."""
