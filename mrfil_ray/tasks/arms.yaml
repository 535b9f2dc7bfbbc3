# Written by benchmarks/record_arms.py. See docs/runs.md.
pick-place:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: pick-place
push:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: push
peg-insert-side:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: peg-insert-side
assembly:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: assembly
hammer:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: hammer
box-close:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: box-close
basketball:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: basketball
stick-pull:
  env: mrfil_ray.tasks.arms:MetaWorld-v0
  env_args:
    name: stick-pull
fetch-pick-and-place:
  env: gymnasium_robotics:FetchPickAndPlace-v4
  env_args: {}
