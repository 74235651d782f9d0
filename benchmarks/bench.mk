# The peers are heavy, so they get an environment of their own. Pass flags as in
# `make bench FLAGS="--row 1024 --peer redis"`.
BENCH := .venv-bench
BENCH_PYTHON := $(BENCH)/$(notdir $(BIN))/python

.PHONY: bench
bench: $(BENCH)/installed
	$(BENCH_PYTHON) -m benchmarks.peers $(FLAGS)

$(BENCH)/installed: pyproject.toml benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH_PYTHON) -m pip install --quiet --editable .
	-$(BENCH_PYTHON) -m pip install --quiet --requirement benchmarks/peers/requirements.txt
	touch $@

.PHONY: bench-learning bench-learners

# Game steps to a near-optimal policy, and scores on binned games, for the planner and for Q-learning.
# Then the network's figures, beside Stable-Baselines3 if learning/requirements.txt is installed.
bench-learning: $(INSTALLED)
	$(BIN)/python -m benchmarks.learning.sample_efficiency
	$(BIN)/python -m benchmarks.learning.binned_games
	$(BIN)/python -m benchmarks.learning.network marks
	$(BIN)/python -m benchmarks.learning.network games
	$(BIN)/python -m benchmarks.learning.network crowd

# The comparisons in docs/learners.md, and their charts.
COMPARE = $(BIN)/qport compare --seeds 3 --overwrite --output docs/images/learners-$(1).png
ALL_LEARNERS = q-learning double-q-learning expected-sarsa policy-gradient planner
bench-learners: $(INSTALLED)
	$(call COMPARE,taxi) Taxi-v4 q-learning expected-sarsa planner --steps 20000 --games 16
	$(call COMPARE,aliased) qport/AliasedCorridor-v0 $(ALL_LEARNERS) --steps 4000 --games 16 --points 5
	$(call COMPARE,hunt) arena $(ALL_LEARNERS) --steps 100000 --points 5 --episodes 64
	$(call COMPARE,cart-pole) CartPole-v1 $(ALL_LEARNERS) --steps 100000 --games 64 --points 5 --episodes 8
	$(call COMPARE,mountain-car) MountainCar-v0 q-learning expected-sarsa planner --steps 150000 --games 64 --points 5 --episodes 8

.PHONY: bench-hunt

# The tables of docs/hunt.md.
bench-hunt: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed.arena
	$(BIN)/python -m benchmarks.learning.first_fights
	$(BIN)/python -m benchmarks.learning.hunt
	$(BIN)/python -m benchmarks.learning.malmo_hunt

.PHONY: bench-findings

# The misses and false alarms in docs/looking-inside.md.
bench-findings: $(INSTALLED)
	$(BIN)/python -m benchmarks.learning.findings --seed 3
