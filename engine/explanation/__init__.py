"""Why the output is what it is, worked out afterwards from the journal of each round."""
