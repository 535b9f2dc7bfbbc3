"""Soft actor-critic, which every off-policy method builds on."""
