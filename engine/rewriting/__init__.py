"""From IR to terms, through an e-graph, and back. docs/architecture.md gives the argument that this is sound."""
