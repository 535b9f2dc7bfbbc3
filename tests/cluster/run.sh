#!/usr/bin/env bash
# The real `ray up` and `ray submit` over SSH, with the shipped cluster.yaml. Launcher, head and
# worker each have their own network, processes and home, on a bridge with no route out.
# Needs root on Debian or Ubuntu. Run it with `make test-cluster`.
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
export PATH=$project/.venv/bin:$PATH

if [ "${1:-}" != inside ]; then
  for tool in /usr/sbin/sshd ssh rsync ip tmux; do
    command -v $tool >/dev/null || missing=yes
  done
  if [ -n "${missing:-}" ]; then
    apt-get update -qq && apt-get install -y -qq openssh-server rsync iproute2 tmux
  fi
  work=$(mktemp -d /var/tmp/mrfil-cluster-XXXXXX)
  trap 'rm -rf "$work"' EXIT
  echo "== Fetching the wheels that the nodes will install from"
  grep -v ^torch== "$project/constraints.txt" >"$work/constraints.txt"
  pip download -q -c "$work/constraints.txt" -d "$work/wheels" "$project" 'torch==2.14.*' pip setuptools
  unshare --net --mount --pid --fork --kill-child --mount-proc "$0" inside "$work"
  exit
fi

work=$2
shared=$work/shared
fail() { echo "FAILED: $*"; exit 1; }
await() { for _ in $(seq 600); do eval "$1" && return; sleep 0.5; done; fail "timed out: $1"; }

# A /tmp of its own, which must not hide a checkout that lies there.
mkdir "$work/project"
mount --bind "$project" "$work/project"
mount -t tmpfs tmpfs /tmp
mkdir -p "$project"
mount --bind "$work/project" "$project"
ip link set lo up
ip link add bridge0 type bridge
ip addr add 192.0.2.1/24 dev bridge0
ip link set bridge0 up
mkdir -p "$work"/{home,launcher/.ssh,shared,checkout} /run/sshd
ssh-keygen -q -t ed25519 -N '' -f "$work/launcher/.ssh/id_rsa"
ssh-keygen -q -t ed25519 -N '' -f "$work/host_key"
sed "s#^\(root:[^:]*:0:0:[^:]*:\)[^:]*#\1$work/home#" /etc/passwd >"$work/passwd"
printf '127.0.0.1 localhost\n192.0.2.20 head\n192.0.2.21 worker\n' >"$work/hosts"
echo "nameserver 127.0.0.1" >"$work/resolv.conf"
for file in passwd hosts resolv.conf; do mount --bind "$work/$file" /etc/$file; done
mount --bind "$work/launcher" "$work/home"
export HOME=$work/home

start_node() { # NAME ADDRESS. Sets $node to the process whose death ends the machine.
  local home=$work/$1
  mkdir -p "$home/.ssh" "$home/.config/pip"
  cp "$work/launcher/.ssh/id_rsa.pub" "$home/.ssh/authorized_keys"
  printf '[global]\nno-index = true\nfind-links = %s\ncompile = false\n' "$work/wheels" >"$home/.config/pip/pip.conf"
  echo "export PATH=$(python -c 'import sys; print(sys.base_prefix)')/bin:\$PATH" >"$home/.bashrc"
  echo '. ~/.bashrc' >"$home/.profile"
  unshare --net --mount --uts --pid --fork --kill-child --mount-proc bash -ec "
    hostname $1; mount --bind $home $work/home
    mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /dev/shm
    until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
    ip link set lo up; ip addr add $2/24 dev eth0; ip link set eth0 up
    /usr/sbin/sshd -D -f /dev/null -h $work/host_key -o StrictModes=no & wait" &
  node=$!
  await "[ \"\$(readlink /proc/$node/ns/net)\" != \"\$(readlink /proc/self/ns/net)\" ]"
  ip link add "$1" master bridge0 type veth peer name eth0 netns $node
  ip link set "$1" up
}
start_node head 192.0.2.20
start_node worker 192.0.2.21
worker=$node

cd "$work/checkout"
cp -r "$project"/{mrfil_ray,tune_configs,setup.cfg,pyproject.toml,constraints.txt,README.md} .
sed -e 's/head_ip: .*/head_ip: 192.0.2.20/' -e 's/worker_ips: .*/worker_ips: [192.0.2.21]/' \
  -e "s#shared_storage: .*#shared_storage: $shared#" -e 's/ssh_user: .*/ssh_user: root/' \
  "$project/cluster.yaml" >cluster.yaml
echo "task: hopper" >tune_configs/own.yaml

echo "== ray up"
ray up -y cluster.yaml --disable-usage-stats >"$work/up.log" 2>&1 || { tail -40 "$work/up.log"; fail "ray up"; }

echo "== ray submit runs the smoke sweep"
ray submit cluster.yaml mrfil_ray/submit.py -- tune_configs/smoke.yaml
[ "$(grep -c ,finished, "$shared/smoke/results.csv")" = 2 ] || fail "the smoke sweep"

echo "== Storage that is not shared is refused"
if ray submit cluster.yaml mrfil_ray/submit.py -- tune_configs/smoke.yaml --out /tmp/private >"$work/log" 2>&1; then
  fail "unshared storage was accepted"
fi
grep "is not shared with the machine 192.0.2.21" "$work/log"

echo "== A sweep edited after ray up, on the user's own code and data, loses its worker"
cp "$project/tests/toy.py" .
mrfil demos record --expert toy:walk --env toy:Tightrope-v0 --out "my demos.npz"
cat >tune_configs/own.yaml <<END
env: toy:Tightrope-v0
demos: my demos.npz
steps: 2000
eval_every: 1000
checkpoint_seconds: 5
model_hidden: [32]
ensemble_hidden: [32]
grid: {seed: [0, 1, 2, 3]}
END
mrfil submit cluster.yaml tune_configs/own.yaml --out "own sweep" | tee "$work/log" &
submission=$!
on_worker() { ls "$shared/own sweep"/trials/*/events.*.worker 2>/dev/null | head -1; }
await 'kill -0 $submission || fail "the submission ended early"
  [ -n "$(on_worker)" ] && grep -q ,online,500, "$(dirname "$(on_worker)")/progress.csv"'
kill -9 $worker
wait $submission || fail "the sweep did not survive its worker"
grep -q "sha256 $(sha256sum tune_configs/own.yaml | cut -c1-16)" "$work/log" || fail "no digest"
ls "$(dirname "$(on_worker)")"/events.*.head >/dev/null || fail "the head did not take over"

echo "== --resume under --tmux trains on, and the results come back"
sed -i 's/steps: 2000/steps: 2100/' tune_configs/own.yaml
rm "$shared/own sweep/report.html"
mrfil submit cluster.yaml tune_configs/own.yaml --out "own sweep" --resume --tmux --nodes 1
await '[ -e "$shared/own sweep/report.html" ]'
ray rsync-down cluster.yaml "$shared/" "$work/back/" >/dev/null
mrfil report "$work/back/own sweep"
[ "$(grep -c ,finished,2100, "$work/back/own sweep/results.csv")" = 4 ] || fail "not all finished"
echo "1 passed, 0 failed"
