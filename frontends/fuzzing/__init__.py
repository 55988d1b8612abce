"""Fuzzing a compiler's passes: drawing programs, judging what becomes of them, and grouping what goes wrong."""
