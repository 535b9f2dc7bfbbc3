format_version: 3
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: mrfil
task: hopper
env: Hopper-v5
env_args: {}
demos: null
steps: 5000
seed: 2
eval_episodes: 10
eval_every: 2500
expert_return: 3335.0
random_return: 20.0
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
gamma: 0.99
batch_size: 96
actor_lr: 0.0003
updates_per_step: 1.0
actor_every: 1
critic_lr: 0.001
actor_optimiser: soap
critic_activation: silu
actor_clip: 1.0
critic_layer_norm: true
target_rate: 0.05
policy_averaging: 0.003
alpha: 0.005
tune_alpha: false
entropy_in_target: false
replay_size: 1000000
bc_start: true
tau: 1.0
supervised_target: both
bc_trust_steps: 800
reward: graded
threshold_quantile: 0.5
threshold: null
held_out_share: 0.3
ensemble_size: 5
ensemble_hidden: [64, 64, 64]
ensemble_updates: null
ensemble_discord: 0.01
balanced_variance: true
bc_hold: 6.0
sensor_noise: null
model_hidden: [96, 96, 96, 96]
model_updates: null
mbsr_updates: 200
mbsr_trains_actor: false
exploration_length: 2
exploration_noise: 0.3
exploitation_length: 10
online_model: true
model_updates_per_step: 0.7
full_effort_steps: 5000
model_horizon: 0
branches: 64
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
versions: {mrfil-ray: 0.3.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
