"""A trained model's graph from inputs to outputs, and the formats that it is exported in."""
