"""SAM: soft actor-critic on the adversarial reward."""
