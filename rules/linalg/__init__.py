"""Rules for `linalg` ops on tensors."""
