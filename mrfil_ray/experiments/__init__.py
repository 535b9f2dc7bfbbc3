"""Runs and sweeps on Ray, and their results."""
