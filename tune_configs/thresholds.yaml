# Seeds by thresholds. The trials of one seed share one fit of the ensemble.
task: hopper
grid:
  seed: [0, 1, 2, 3, 4]
  threshold_quantile: [0.1, 0.5, 0.9, 0.99]
