format_version: 3
actor_optimiser: adam
critic_activation: relu
bc_trust_steps: 0
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: sam
task: halfcheetah
env: HalfCheetah-v5
env_args: {}
demos: null
steps: 100000
seed: 1
eval_episodes: 10
eval_every: 2500
expert_return: 9393.0
random_return: -276.0
termination: failure
max_episode_steps: null
state_noise: 0.0
state_noise_scale: relative
learn_between_episodes: false
round_steps: 50
report_every: 250
checkpoint_seconds: 60.0
hidden: [128, 128]
max_log_std: 2.0
device: auto
threads: 1
bfloat16: true
bc_updates: null
initial_log_std: -2.5
gamma: 0.97
batch_size: 128
actor_lr: 0.0003
discriminator_hidden: [64]
discriminator_lr: 0.0005
gradient_penalty: 10.0
expert_label: 1.0
discriminator_updates_per_step: 0.5
absorbing: false
observations_only: false
updates_per_step: 1.0
actor_every: 2
critic_lr: 0.001
actor_clip: 1.0
critic_layer_norm: true
target_rate: 0.02
policy_averaging: 0.004
alpha: 0.01
tune_alpha: false
entropy_in_target: false
replay_size: 1000000
bc_start: false
tau: 0.0
supervised_target: both
n_step: 2
demo_share: 0.0
demos_digest: d91e08cdc25f1db81f23a222ae00395901fc4fb1bec1cae895fc64b26c262518
demos_return: 9361.017578125
demos_copy: demonstrations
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
versions: {mrfil-ray: 0.1.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
