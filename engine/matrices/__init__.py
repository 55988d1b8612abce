"""Linear algebra: JAX's calls as the ops of the `matrix` dialect and back, and what the laws of those ops ask."""
