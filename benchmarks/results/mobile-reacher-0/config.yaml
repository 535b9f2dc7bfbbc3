format_version: 4
demo_episodes: null
keep_one_in: 1
columns: {}
mask: null
keep_failures: false
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
differences: null
angles: null
ignored_columns: null
relative_actions: null
action_angles: null
algo: mobile
task: reacher
env: Reacher-v5
env_args: {}
demos: null
steps: 25000
seed: 0
eval_episodes: 10
eval_every: 2500
choice_steps: null
until_success: null
expert_return: -3.4
random_return: -43.7
termination: failure
max_episode_steps: null
state_noise: 0.0
state_noise_scale: relative
learn_between_episodes: false
round_steps: 250
report_every: 250
checkpoint_seconds: 60.0
hidden: [128, 128]
max_log_std: 2.0
device: auto
threads: 1
bfloat16: true
max_matrix_size: 768
gamma: 0.97
batch_size: 128
actor_lr: 0.0003
updates_per_step: 0.5
actor_every: 2
critic_lr: 0.001
actor_optimiser: adam
critic_activation: relu
actor_clip: 1.0
critic_layer_norm: true
target_rate: 0.02
policy_averaging: 0.004
alpha: 0.01
tune_alpha: false
entropy_in_target: false
replay_size: 1000000
features: 512
bandwidth_quantile: 0.3
memory_steps: 20000
ridge: 0.02
ensemble_size: 3
model_hidden: [128, 128]
model_lr: 0.002
model_updates_per_step: 0.25
terminal_weight: 10.0
branch_length: 5
real_share: 0.5
bonus: 0.02
demos_digest: 1d9cfc2a2e0b687dfe282256105b246ca9aad67eb989770ab52efe7604650dad
demos_return: -3.525344593524933
demos_names:
- []
- []
demos_copy: ../../demonstrations/ed6262c48aee0e53
environment:
  observation_low: [-.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf]
  observation_high: [.inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf]
  low: [-1.0, -1.0]
  high: [1.0, 1.0]
  layout: {}
  own_time_limit: 50
  time_limit: null
  noise: null
earlier_env_args: []
versions: {mrfil-ray: 0.3.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
