format_version: 3
demo_episodes: null
keep_one_in: 1
columns: {}
episode_length: null
action_units: auto
keep_pauses: false
trust_demos: false
algo: bc
task: hopper
env: Hopper-v5
env_args: {}
demos: benchmarks/demos/hopper-ample.npz
steps: 0
seed: 1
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
initial_log_std: -2.5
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
