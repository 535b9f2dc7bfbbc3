"""MRFIL. Read paper.py first: the other variants extend it."""
