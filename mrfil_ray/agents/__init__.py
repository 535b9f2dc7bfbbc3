"""A package per method: its settings, which load without torch, and its agent."""
