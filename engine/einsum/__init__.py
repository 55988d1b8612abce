"""Reads products and sums as einsums, and searches for a cheaper way to compute them. The rules in `algebra` ask."""
