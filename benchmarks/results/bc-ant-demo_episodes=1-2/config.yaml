format_version: 3
demo_episodes: 1
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: bc
task: ant
env: Ant-v5
env_args: {include_cfrc_ext_in_observation: false}
demos: null
steps: 0
seed: 2
eval_episodes: 10
eval_every: 2500
expert_return: 4739.0
random_return: -58.0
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
demos_digest: 07202755b2314c11f4c2f9e698dca12ce056617e1f0bb9667c80bebb81562c9f
demos_return: 4615.327379703522
demos_copy: ../../demonstrations/07202755b2314c11
environment:
  observation_low: [-.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf, -.inf, -.inf, -.inf, -.inf, -.inf]
  observation_high: [.inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf,
    .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf,
    .inf, .inf, .inf]
  low: [-1.0, -1.0, -1.0, -1.0, -1.0, -1.0, -1.0, -1.0]
  high: [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
  layout: {}
  own_time_limit: 1000
  time_limit: null
  noise: null
versions: {mrfil-ray: 0.3.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
