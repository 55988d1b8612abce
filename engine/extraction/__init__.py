"""Choosing the cheapest node of each class, and writing the choice back as IR."""
