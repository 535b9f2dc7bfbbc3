# The methods that can learn without demonstrated actions, beside BC, which uses them.
task: reacher
observations_only: true
grid:
  algo: [bc, fail, mobile, sam, gail]
  seed: [0, 1, 2]
