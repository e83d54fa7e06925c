"""Every function, layer and gradient on freshly drawn inputs, small and large."""
