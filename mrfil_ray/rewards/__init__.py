"""Rewards: one small file each."""
