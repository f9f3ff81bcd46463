"""The `certify` and `attack` jobs."""
