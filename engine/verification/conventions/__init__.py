"""Functions whose type has changed. Both programs are run through adapters, which give them one outer type."""
