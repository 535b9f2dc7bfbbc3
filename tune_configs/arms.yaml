# The arm tasks, measured by success rate. It needs the `arms` extra: run `make arms`, and then
# .venv-arms/bin/mrfil sweep tune_configs/arms.yaml
# BC needs no trials of its own: the report takes it from the clones that these runs start from.
steps: 10000
eval_every: 5000
eval_episodes: 50
grid:
  task:
    - pick-place
    - push
    - peg-insert-side
    - assembly
    - hammer
    - box-close
    - basketball
    - stick-pull
    - fetch-pick-and-place
  algo: [mrfil, sam-bc]
  seed: [0, 1, 2]
