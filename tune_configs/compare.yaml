# The methods that use demonstrated actions and ask no expert, each at its own default budget.
grid:
  task: [hopper, walker2d, halfcheetah, ant]
  algo: [bc, mrfil, mrfil-paper, sam, sam-bc, gail]
  seed: [0, 1, 2]
