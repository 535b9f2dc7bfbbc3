format_version: 3
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: mrfil-paper
task: hopper
env: Hopper-v5
env_args: {}
demos: benchmarks/demos/hopper-ample.npz
steps: 10000
seed: 2
eval_episodes: 10
eval_every: 2500
expert_return: 1321.0
random_return: 20.0
termination: failure
max_episode_steps: null
state_noise: 0.2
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
initial_log_std: -2.0
gamma: 0.97
batch_size: 128
actor_lr: 0.0003
updates_per_step: 1.0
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
entropy_in_target: true
replay_size: 1000000
bc_start: true
tau: 10.0
supervised_target: bc
bc_trust_steps: 0
reward: binary
threshold_quantile: 0.95
threshold: null
held_out_share: 0.3
ensemble_size: 5
ensemble_hidden: [128, 128, 128]
ensemble_updates: null
ensemble_discord: 0.0
balanced_variance: false
bc_hold: 0.0
sensor_noise: null
model_hidden: [96, 96, 96, 96]
model_updates: null
mbsr_updates: 2000
mbsr_trains_actor: true
exploration_length: 2
exploration_noise: 0.3
exploitation_length: 10
online_model: false
model_updates_per_step: 0.7
full_effort_steps: 0
model_horizon: 0
branches: 64
demos_digest: 87764ed683ebdd5049704529a74ed4fbdbfbc40bd26af946078d4642c272bdeb
demos_return: 1407.2806034088135
demos_copy: ../../demonstrations/87764ed683ebdd50
environment:
  observation_low: [-.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf, -.inf,
    -.inf, -.inf]
  observation_high: [.inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf, .inf]
  low: [-1.0, -1.0, -1.0]
  high: [1.0, 1.0, 1.0]
  layout: {}
  own_time_limit: 1000
  time_limit: null
  noise: [0.037179548280566285, 0.011150508737080692, 0.03764899508913526, 0.04820579451377707,
    0.11265850581725421, 0.14340552346246807, 0.31953189508752455, 0.21481101983600093,
    0.559569857001502, 0.7859542649270241, 1.1236688040376126]
versions: {mrfil-ray: 0.3.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
