"""The learners. Each is one file, and one value of the contract's Algorithm."""

from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import Learner
from qport_server.learners.q_learning import QLearning

LEARNERS: dict[int, type[Learner]] = {
    pb.ALGORITHM_Q_LEARNING: QLearning,
}
