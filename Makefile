VERSION := $(file < .python-version)
PYTHON ?= python$(VERSION)
WORKERS ?= 2
BIN := .venv/bin

.PHONY: install arms demo test lint pytest test-cluster benchmark rival

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	test -x $(BIN)/python$(VERSION) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# The arms need an older MuJoCo than the gaits were measured on, so they get their own environment.
arms: .venv-arms/installed

.venv-arms/installed: setup.cfg constraints.txt
	test -x .venv-arms/bin/python$(VERSION) || $(PYTHON) -m venv --clear .venv-arms
	grep -v '^mujoco' constraints.txt > .venv-arms/constraints.txt
	.venv-arms/bin/pip install --quiet -c .venv-arms/constraints.txt -e '.[arms]'
	touch $@

demo: arms
	.venv-arms/bin/mrfil train --task pick-place --steps 5000 --out runs/demo-$$(date +%Y%m%d-%H%M%S)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS) --dist worksteal --durations 10

test: lint pytest

benchmark: install
	$(BIN)/python benchmarks/run.py

# `imitation` pins a Gymnasium that lacks our tasks, so it is kept apart, without its pins.
.rival: | install
	$(BIN)/pip install --quiet --no-deps --target $@ imitation==1.0.1 stable-baselines3==2.9.2 tqdm

rival: arms .rival
	PYTHONPATH=.rival $(BIN)/python benchmarks/rival.py hopper halfcheetah
	PYTHONPATH=.rival .venv-arms/bin/python benchmarks/rival.py basketball stick-pull

test-cluster: install
	tests/cluster/run.sh
