format_version: 3
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: gail
task: halfcheetah
env: HalfCheetah-v5
env_args: {}
demos: null
steps: 300000
seed: 0
eval_episodes: 10
eval_every: 2500
expert_return: 9393.0
random_return: -276.0
termination: failure
max_episode_steps: null
state_noise: 0.0
state_noise_scale: relative
learn_between_episodes: false
round_steps: 2500
report_every: 2500
checkpoint_seconds: 60.0
hidden: [64, 64]
max_log_std: 0.0
device: auto
threads: 1
bfloat16: true
gamma: 0.99
batch_size: 250
actor_lr: 0.0003
discriminator_hidden: [64]
discriminator_lr: 0.001
gradient_penalty: 1.0
expert_label: 1.0
discriminator_updates_per_step: 0.02
absorbing: false
observations_only: false
ppo_epochs: 10
ppo_clip: 0.2
gae_lambda: 0.95
demos_digest: d91e08cdc25f1db81f23a222ae00395901fc4fb1bec1cae895fc64b26c262518
demos_return: 9361.017578125
demos_copy: ../../demonstrations/d91e08cdc25f1db8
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
versions: {mrfil-ray: 0.2.0, ray: 2.61.0, torch: 2.13.0+cpu, gymnasium: 1.2.2, mujoco: 4.2.0,
  numpy: 2.4.6}
