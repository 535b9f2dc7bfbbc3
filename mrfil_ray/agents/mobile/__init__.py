"""MobILE: match the expert's states in learned dynamics, with a bonus for disagreement."""
