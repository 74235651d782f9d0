"""The names that people use for learners."""

from qport_api.v1.learner_pb2 import Algorithm


def learner_name(algorithm: Algorithm.ValueType) -> str:
    """ALGORITHM_Q_LEARNING is "q-learning"."""
    return Algorithm.Name(algorithm).removeprefix("ALGORITHM_").lower().replace("_", "-")


ALGORITHMS = {learner_name(algorithm): algorithm for algorithm in Algorithm.values() if algorithm}
