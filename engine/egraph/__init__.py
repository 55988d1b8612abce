"""Building the e-graph from IR, and saturating it with rules."""
