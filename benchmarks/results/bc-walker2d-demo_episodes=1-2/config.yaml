format_version: 3
demo_episodes: 1
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: bc
task: walker2d
env: Walker2d-v5
env_args: {}
demos: null
steps: 0
seed: 2
eval_episodes: 10
eval_every: 2500
expert_return: 4437.0
random_return: 1.0
termination: failure
max_episode_steps: null
state_noise: 0.0
state_noise_scale: relative
learn_between_episodes: false
round_steps: 50
report_every: 250
checkpoint_seconds: 60.0
hidden: [128, 128]
max_log_std: 0.0
device: auto
threads: 1
bfloat16: true
bc_updates: null
initial_log_std: -2.5
demos_digest: b6d4ed7bf2ade0fd68b556687083f2219b94edf2770c650dce12623f6d5c09b8
demos_return: 4390.25048828125
demos_copy: ../../demonstrations/b6d4ed7bf2ade0fd
environment:
  observation_low: [-.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf]
  observation_high: [.inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf,
    .inf, .inf, .inf, .inf, .inf, .inf]
  low: [-1.0, -1.0, -1.0, -1.0, -1.0, -1.0]
  high: [1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
  layout: {}
  own_time_limit: 1000
  time_limit: null
  noise: null
versions: {mrfil-ray: 0.3.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
