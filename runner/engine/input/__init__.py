"""How examples reach the graph: their order, and the input pipeline."""
