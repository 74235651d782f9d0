"""The planner: it counts what follows each action, and plans on those counts between steps."""

from qport_server.learners.planner.learner import Planner as Planner
