"""Reading users' tables, and storing files. No mathematics."""
