.PHONY: bench-learning bench-learners

# Game steps to a near-optimal policy, for the planner and for Q-learning.
bench-learning: $(INSTALLED)
	$(BIN)/python -m benchmarks.sample_efficiency

# The comparisons in docs/learners.md, and their charts.
COMPARE = $(BIN)/qport compare --seeds 3 --overwrite --output docs/images/learners-$(1).png
ALL_LEARNERS = q-learning double-q-learning expected-sarsa policy-gradient planner
bench-learners: $(INSTALLED)
	$(call COMPARE,taxi) Taxi-v4 q-learning expected-sarsa planner --steps 20000 --games 16
	$(call COMPARE,aliased) qport/AliasedCorridor-v0 $(ALL_LEARNERS) --steps 4000 --games 16 --points 5
	$(call COMPARE,hunt) arena $(ALL_LEARNERS) --steps 100000 --points 5 --episodes 64
	$(call COMPARE,cart-pole) CartPole-v1 $(ALL_LEARNERS) --steps 100000 --games 64 --points 5 --episodes 8
	$(call COMPARE,mountain-car) MountainCar-v0 q-learning expected-sarsa planner --steps 150000 --games 64 --points 5 --episodes 8
