"""The `dpbook` command, its four jobs, and what only the notebooks need. It builds on `lib`."""
