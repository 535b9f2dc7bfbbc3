# The paper's experiment: four tasks, five seeds, state noise, two-layer actors and critics,
# four-layer dynamics models, and a million steps. The paper gives depths but no widths.
# It learns from the four bundled noisy episodes per task, where the paper had 15,000.
steps: 1000000
state_noise: 0.2
hidden: [256, 256]
ensemble_hidden: [256, 256, 256, 256]
model_hidden: [256, 256, 256, 256]
grid:
  task: [hopper, walker2d, halfcheetah, ant]
  algo: [mrfil-paper, gail, sam, bc]
  seed: [0, 1, 2, 3, 4]
