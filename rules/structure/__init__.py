"""Use what is known of a matrix: that it is diagonal, banded, triangular, in blocks, a Kronecker product or thin."""
