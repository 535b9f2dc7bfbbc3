# A sampled search with early stopping. ASHA selects on evaluation returns, so the best trial's
# score is optimistic: confirm it on other seeds.
task: walker2d
sample:
  tau: {loguniform: [0.1, 10]}
  threshold_quantile: {uniform: [0.1, 0.95]}
samples: 16
seed: 100
early_stopping: {grace_steps: 5000}
