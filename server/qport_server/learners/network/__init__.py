from qport_server.learners.network.learner import NetworkLearner

__all__ = ["NetworkLearner"]
