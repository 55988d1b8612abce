"""Rules that make collectives send less, and the helpers that they call."""
