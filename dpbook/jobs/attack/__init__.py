"""The `attack` job."""
