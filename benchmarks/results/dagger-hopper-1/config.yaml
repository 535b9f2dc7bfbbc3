format_version: 3
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: dagger
task: hopper
env: Hopper-v5
env_args: {}
demos: null
steps: 50000
seed: 1
eval_episodes: 10
eval_every: 2500
expert_return: 3335.0
random_return: 20.0
termination: failure
max_episode_steps: null
state_noise: 0.0
state_noise_scale: relative
learn_between_episodes: false
round_steps: 500
report_every: 500
checkpoint_seconds: 60.0
hidden: [128, 128]
max_log_std: 0.0
device: auto
threads: 1
bfloat16: true
bc_updates: null
initial_log_std: -2.5
expert: experts/hopper.onnx
beta_steps: 2000
refit_updates: 500
demos_digest: 2be7ca255e549860c642be32bc048ca5faaef7327705af8a9d0d10ad050e0f07
demos_return: 3009.3690795898438
demos_copy: ../../demonstrations/2be7ca255e549860
environment:
  observation_low: [-.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf, -.inf]
  observation_high: [.inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf]
  low: [-1.0, -1.0, -1.0]
  high: [1.0, 1.0, 1.0]
  layout: {}
  own_time_limit: 1000
  time_limit: null
  noise: null
versions: {mrfil-ray: 0.2.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
