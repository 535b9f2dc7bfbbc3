# A head and a worker on premises, with two Tesla P40 each. See docs/cluster.md.
# Edit the four lines marked EDIT, and run `ray up cluster.yaml` from this folder.
cluster_name: mrfil

provider:
  type: local
  head_ip: 192.0.2.10  # EDIT
  worker_ips: [192.0.2.11]  # EDIT
  shared_storage: /mnt/shared/mrfil  # EDIT: one folder on every machine, or an s3:// URI

auth:
  ssh_user: ubuntu  # EDIT
  ssh_private_key: ~/.ssh/id_rsa  # `ray up` copies it to the head, which starts the worker

# Machines on premises are never given back.
idle_timeout_minutes: 1000000

file_mounts:
  ~/mrfil/project/mrfil_ray: ./mrfil_ray
  ~/mrfil/project/tune_configs: ./tune_configs
  ~/mrfil/project/setup.cfg: ./setup.cfg
  ~/mrfil/project/pyproject.toml: ./pyproject.toml
  ~/mrfil/project/constraints.txt: ./constraints.txt
  ~/mrfil/project/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -x ~/mrfil/venv/bin/python3.14 || python3.14 -m venv --clear ~/mrfil/venv
  - grep -qs mrfil/venv ~/.bashrc || echo 'export PATH="$HOME/mrfil/venv/bin:$PATH"' >> ~/.bashrc
  # Older pips reject some of the wheels in PyTorch's index.
  - ~/mrfil/venv/bin/pip install -q --upgrade pip
  # The P40 needs torch's build for CUDA 12.6, which ends with 2.14. Leave this line out for a
  # card from Turing on. That index may lack the other pinned versions, which come afterwards.
  - ~/mrfil/venv/bin/pip install -q 'torch==2.14.*' --index-url https://download.pytorch.org/whl/cu126
  - grep -v ^torch== ~/mrfil/project/constraints.txt > ~/mrfil/constraints.txt
  - ~/mrfil/venv/bin/pip install -q -c ~/mrfil/constraints.txt -e ~/mrfil/project

# Ray counts each machine's CPUs and GPUs itself. Its newer autoscaler never starts a local
# provider's workers, hence the older one.
head_start_ray_commands:
  - ~/mrfil/venv/bin/ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=off
    ~/mrfil/venv/bin/ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ~/mrfil/venv/bin/ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    ~/mrfil/venv/bin/ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
