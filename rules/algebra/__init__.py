"""Compute only what is used, and multiply in the cheapest order."""
