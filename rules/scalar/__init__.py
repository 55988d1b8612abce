"""The algebra of single numbers, which holds for each element of a vector or tensor too."""
