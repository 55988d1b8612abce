"""Matrices that are diagonal, banded, triangular, in blocks, Kronecker products or of low rank."""
