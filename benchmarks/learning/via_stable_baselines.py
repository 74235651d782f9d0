"""Stable-Baselines3, as the network learner's peer: DQN tuned for each game, and default PPO."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# From RL Baselines3 Zoo's hyperparams/dqn.yml: the steps that its schedules are for, and these.
_NAMES = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "train_freq", "gradient_steps"),
    *("exploration_fraction", "exploration_final_eps"),
)
_TUNED = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1_000, 0.99, 10, 256, 128, 0.16, 0.04),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1_000, 0.98, 600, 16, 8, 0.2, 0.07),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
}

# qport's network has one thread too.
torch.set_num_threads(1)


def dqn(env_id: str, env: Any, seed: int, done: Callable[[], bool]) -> None:
    """Give the watched game its judge, and train until `done`."""
    steps, *tuned = _TUNED[env_id]
    settings = dict(zip(_NAMES, tuned, strict=True))
    model = DQN("MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, seed=seed, **settings)
    env.judge = partial(_greedy_score, model, partial(gymnasium.make, env_id))
    model.learn(steps, callback=lambda *_: not done())


def ppo(make: Callable[[], Any], steps: int, seed: int) -> Callable[[int], float]:
    """Train, and return what scores the result over so many episodes."""
    return partial(_greedy_score, PPO("MlpPolicy", make(), seed=seed).learn(steps), make)


def _greedy_score(model: Any, make: Callable[[], Any], episodes: int) -> float:
    games = make_vec_env(make, min(episodes, 50), seed=1_000)
    return float(evaluate_policy(model, games, episodes, deterministic=True)[0])
