"""Inverses, solves, determinants and Cholesky factors of dense matrices."""
