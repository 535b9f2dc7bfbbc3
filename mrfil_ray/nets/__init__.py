"""Networks, normalisers and optimisers."""
