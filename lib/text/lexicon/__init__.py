"""Where synonym tables come from, and how they are cut into classes."""
