"""Random elements, ops and programs, drawn from the op tables, for the verifier and for fuzzing."""
