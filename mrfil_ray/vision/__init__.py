"""Encoders, which turn frames into a few columns. Each is fitted once and then frozen."""
