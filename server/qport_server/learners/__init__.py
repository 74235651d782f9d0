"""The learners. Each is one module, and one value of the contract's Algorithm."""

from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import Learner
from qport_server.learners.double_q_learning import DoubleQLearning
from qport_server.learners.expected_sarsa import ExpectedSarsa
from qport_server.learners.network import NetworkLearner
from qport_server.learners.planner import Planner
from qport_server.learners.policy_gradient import PolicyGradient
from qport_server.learners.q_learning import QLearning

# A first start compiles them in this order.
LEARNERS: dict[int, type[Learner]] = {
    pb.ALGORITHM_Q_LEARNING: QLearning,
    pb.ALGORITHM_NETWORK: NetworkLearner,
    pb.ALGORITHM_PLANNER: Planner,
    pb.ALGORITHM_POLICY_GRADIENT: PolicyGradient,
    pb.ALGORITHM_EXPECTED_SARSA: ExpectedSarsa,
    pb.ALGORITHM_DOUBLE_Q_LEARNING: DoubleQLearning,
}
