"""A run apart from Ray: its checked plan, and the folder that it writes."""
