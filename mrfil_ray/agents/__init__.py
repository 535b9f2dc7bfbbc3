"""The maths of every method, in torch alone."""
