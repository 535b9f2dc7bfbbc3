# Written by tools/record_tasks.py. See docs/runs.md.
hopper:
  env: Hopper-v5
  env_args: {}
  expert_return: 3335
  random_return: 20
  noisy_expert_return: 1321
walker2d:
  env: Walker2d-v5
  env_args: {}
  expert_return: 4437
  random_return: 1
  noisy_expert_return: 2908
halfcheetah:
  env: HalfCheetah-v5
  env_args: {}
  expert_return: 9393
  random_return: -276
  noisy_expert_return: 6285
ant:
  env: Ant-v5
  env_args:
    include_cfrc_ext_in_observation: false
  expert_return: 4739
  random_return: -58
  noisy_expert_return: 4422
halfcheetah-fast:
  env: HalfCheetah-v5
  env_args: {}
  expert_return: 15742
  random_return: -276
ant-fast:
  env: Ant-v5
  env_args:
    include_cfrc_ext_in_observation: false
  expert_return: 6610
  random_return: -58
reacher:
  env: Reacher-v5
  env_args: {}
  expert_return: -3.4
  random_return: -43.7
