"""Records operations as a graph, and turns the graph into kernel launches."""
