"""The `audit` job."""
