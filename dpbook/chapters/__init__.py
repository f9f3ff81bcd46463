"""What only the chapters need: parameters, display, recorded results and experiments."""
