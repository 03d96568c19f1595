# Every target first installs the pinned packages and the mmdqn command into $(VENV), if they are not there yet.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SCRIPTS := dqn_atari dqn_atari_layernorm averaged_dqn_atari mm_dqn_atari pqn_atari
CORE := merge plain_dqn q_lambda replay_buffer environment learning scripts_in_step

# The install compiles nothing, so Python must be free to keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo sync seal test lint pytest test-core test-slow test-slurm test-null-cuda gpu-check results results-beamrider results-pong results-breakout results-report

setup: $(VENV)/.installed

# An environment with an unsupported Python, or without pip, is made anew.
$(VENV)/.installed: requirements.txt pyproject.toml
	@$(BIN)/python dev/python_version.py 2>/dev/null && $(BIN)/pip --version >/dev/null 2>&1 || \
		{ $(PYTHON) dev/python_version.py && $(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV); }
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -r requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	touch $@

demo: setup
	@printf '\n%s\n\n' "1 of 2: a NEW MM-DQN agent trains on Pong for 4,000 steps, far too few to win."
	$(BIN)/python mm_dqn_atari.py --env-id PongNoFrameskip-v4 --run-dir runs/pong-demo \
		--total-timesteps 4000 --exploration-fraction 0.75 --learning-starts 1000 --buffer-size 4000
	@printf '\n%s\n\n' "2 of 2: the PRETRAINED agent plays. It is an MM-DQN that trained for 600,000 steps: see docs/results.md."
	$(BIN)/mmdqn evaluate results/pong.cleanrl_model --env-id PongNoFrameskip-v4 \
		--script mm_dqn_atari.py --games 1 --video runs/kept_agent.gif --video-seconds 300
	@printf '\n%s\n' "runs/kept_agent.gif shows the pretrained agent, on the right. The new agent is in runs/pong-demo."

sync: setup
	$(BIN)/python -m dev.sync

seal: setup
	$(BIN)/python -m dev.seal

test: setup
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: setup
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests that prove the algorithms, against oracles that share no code with them.
test-core: setup
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal $(CORE:%=tests/scripts/test_%.py)

test-slow: setup
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal -m slow

test-slurm: setup
	$(BIN)/pytest -m slurm

# PyTorch's CUDA build without a GPU. tests/null_cuda/python says what it needs.
test-null-cuda: setup
	tests/null_cuda/python -c ""
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal -m null_cuda

# To add CleanRL: make gpu-check PEERS="--cleanrl CHECKOUT --cleanrl-python PYTHON"
gpu-check: setup
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'error: PyTorch sees no GPU')"
	$(BIN)/pytest --quiet -m cuda
	set -e; for script in $(SCRIPTS); do $(BIN)/mmdqn check $$script.py; done
	$(BIN)/python -m benchmarks.speed --repeats 2 --seconds 2 $(PEERS)
	$(BIN)/python -m benchmarks.sharing --repeats 1 --seconds 5

# Trains the runs that results/ lacks, and reports them all. Delete a run's folder to repeat it.
# The unfinished runs on BeamRider and Pong have no checkpoints in the repository, so their folders must be deleted first.
results: setup
	@$(MAKE) --no-print-directory --jobs 1 results-beamrider results-breakout results-pong results-report

# The number of threads changes the rounding, so it is fixed.
SWEEP := OMP_NUM_THREADS=1 $(BIN)/mmdqn sweep --parallel 2 --out results
SWEEP_TWO_THREADS := OMP_NUM_THREADS=2 $(BIN)/mmdqn sweep --parallel 1 --out results

# These runs have the paper's schedule of 10M steps, and pause at their fifth snapshot.
BEAMRIDER_END := 512345
BEAMRIDER_MM := results/BeamRiderNoFrameskip-v4__mm_dqn_atari__1
BEAMRIDER_LAYERNORM := results/BeamRiderNoFrameskip-v4__dqn_atari_layernorm__1
LAST_SNAPSHOT := snapshots/step_000$(BEAMRIDER_END).pt
ONE_THREAD := OMP_NUM_THREADS=1 $(BIN)/mmdqn

results-beamrider: setup
	$(SWEEP) --games BeamRider --seeds 1 --algorithms mm_dqn_atari dqn_atari_layernorm --stop-at $(BEAMRIDER_END) -- \
		--save-every 102469 --checkpoint-minutes 10
	$(ONE_THREAD) diagnose $(BEAMRIDER_LAYERNORM) --games 5
	$(ONE_THREAD) diagnose $(BEAMRIDER_MM) --games 5
	$(ONE_THREAD) diagnose $(BEAMRIDER_MM)/$(LAST_SNAPSHOT) --games 5
	$(ONE_THREAD) evaluate $(BEAMRIDER_LAYERNORM)/$(LAST_SNAPSHOT) --games 30
	$(ONE_THREAD) evaluate $(BEAMRIDER_MM)/$(LAST_SNAPSHOT) --games 30
	$(BIN)/python -m results.pretrained $(BEAMRIDER_MM)/$(LAST_SNAPSHOT) results/beamrider.cleanrl_model

PONG := --total-timesteps 1000000 --buffer-size 100000 --learning-starts 10000 --save-every 50000 --checkpoint-minutes 5

results-pong: setup
	$(SWEEP_TWO_THREADS) --games Pong --seeds 1 --algorithms dqn_atari averaged_dqn_atari -- $(PONG)
	$(SWEEP_TWO_THREADS) --games Pong --seeds 1 --algorithms pqn_atari -- \
		--total-timesteps 2000000 --save-every 100000 --checkpoint-minutes 5
	$(SWEEP) --games Pong --seeds 1 --algorithms mm_dqn_atari dqn_atari_layernorm -- $(PONG)

SHORT := --total-timesteps 150000 --exploration-fraction 0.667 --learning-starts 10000 --buffer-size 150000

SNAPSHOTS := --save-every 12345 --checkpoint-minutes 5

results-breakout: setup
	$(SWEEP) --games Breakout --seeds 1 2 --variants \
		'hard_copy_2000: dqn_atari_layernorm --target-network-frequency 2000' \
		'merge_newest: mm_dqn_atari --merge-weighting newest' \
		'merge_uniform: mm_dqn_atari --merge-weighting uniform' -- $(SHORT) $(SNAPSHOTS)
	$(SWEEP) --games Breakout --seeds 1 2 3 --algorithms mm_dqn_atari -- $(SHORT) $(SNAPSHOTS)
	$(SWEEP) --games Breakout --seeds 1 2 --algorithms $(filter-out mm_dqn_atari,$(SCRIPTS)) -- \
		$(SHORT) --checkpoint-minutes 2
	$(SWEEP) --games Breakout --seeds 1 2 --algorithms pqn_atari --vary total-timesteps=500000 -- \
		--exploration-fraction 0.2 --checkpoint-minutes 2

CONTROLS := dqn_atari_layernorm hard_copy_2000 mm_dqn_atari merge_newest merge_uniform averaged_dqn_atari

# Trains nothing: the tables and figures of the logs as they are.
results-report: setup
	$(BIN)/python -m results.curves results --game BeamRider --steps 100000 200000 300000 400000 $(BEAMRIDER_END) \
		--figure results/beamrider.png
	$(BIN)/mmdqn report results/BeamRider* --until $(BEAMRIDER_END) --final-window 200000 --zoo --out runs/results-beamrider
	cp runs/results-beamrider/figures/figure4.png results/beamrider_figure4.png
	$(BIN)/python -m results.snapshots results --game BeamRider
	$(BIN)/python -m results.curves results --figure results/pong.png
	$(BIN)/mmdqn report results/Breakout* --final-window 50000 --out runs/results-report \
		--algorithms $(SCRIPTS) pqn_atari+total_timesteps=500000
	cp runs/results-report/figures/learning_curves.png results/
	$(BIN)/mmdqn report results/Breakout* --final-window 50000 --out runs/results-lag --algorithms $(CONTROLS)
	cp runs/results-lag/figures/figure4.png results/lag.png
	$(BIN)/python -m results.controls results --game Breakout --final-window 50000 --algorithms $(CONTROLS)
