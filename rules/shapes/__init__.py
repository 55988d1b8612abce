"""Rules for `tensor`, `shape` and `affine` ops."""
