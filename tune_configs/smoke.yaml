# About a minute: shows that sweeps, storage and the report work. Too short to learn much.
task: hopper
steps: 1000
eval_every: 500
eval_episodes: 2
grid:
  seed: [0]
  threshold_quantile: [0.5, 0.9]
