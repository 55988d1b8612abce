"""Facts about terms, which guards and passes ask for."""
