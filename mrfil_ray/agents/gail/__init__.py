"""GAIL: PPO on the adversarial reward."""
