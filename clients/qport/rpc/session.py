"""An open table, and how this client means to play on it."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qport.errors import QportError
from qport.rpc.connection import PATIENCE, Connection
from qport.schema.observations import Reader
from qport.schema.settings import (
    Features,
    Settings,
    features_to_wire,
    settings_from_wire,
    settings_to_wire,
)
from qport_api import limits
from qport_api.v1 import learner_pb2 as pb


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    """All that it takes to open a session, in this process or another."""

    table: str
    features: Features
    actions: Sequence[str]
    settings: Settings = field(default_factory=Settings)
    # For a new table, where `settings` is silent and the learner uses them.
    defaults: Settings = field(default_factory=Settings)
    game: str = ""
    run: int = field(default_factory=lambda: 1 + secrets.randbelow(2**32))
    evaluate: bool = False
    # With `evaluate`: play this checkpoint of the table.
    checkpoint: str = ""
    local: bool = False
    record: Path | None = None
    server: str | None = None
    patience: float = PATIENCE

    def for_worker(self, worker: int) -> SessionConfig:
        """Return the same for one of several who share this run, with a seed of its own."""
        if (seed := self.settings.get("seed")) is None:
            return self
        own_seed = (seed + worker * 0x9E3779B97F4A7C15) % 2**64
        return replace(self, settings=self.settings | Settings(seed=own_seed))


class Session:
    """Opening one creates or joins its table. Players make their calls through it.

    It takes over the `connection`, if one is given.
    """

    def __init__(self, config: SessionConfig, connection: Connection | None = None) -> None:
        self.config = config
        listed = isinstance(config.actions, Iterable) and not isinstance(config.actions, str)
        if not (listed and all(isinstance(name, str) for name in config.actions)):
            raise QportError(
                f'The actions are {config.actions!r}, but must be names, as in ["left", "right"].'
            )
        self._request = pb.OpenTableRequest(
            table=str(config.table),
            features=features_to_wire(config.features),
            actions=config.actions,
            settings=settings_to_wire(config.settings),
            defaults=settings_to_wire(config.defaults),
            must_exist=config.evaluate,
            checkpoint=config.checkpoint,
        )
        if config.checkpoint and not config.evaluate:
            raise QportError(
                f'Checkpoint "{config.checkpoint}" can only be evaluated. Evaluate it, or to train '
                f"on from there, run `qport rollback {config.table} {config.checkpoint}`."
            )
        self.seed = config.settings.get("seed")
        # It often comes from a file's name, which may hold anything.
        game = "".join(filter(str.isprintable, config.game))[: limits.NAME_LENGTH]
        self.run = pb.Run(id=config.run, game=game)
        self.reader = Reader(self._request.features, config.actions)
        self.connection = connection or Connection(config.server, config.patience)
        try:
            opened = self.connection.call(self.connection.learner.OpenTable, self._request)
            if config.evaluate and not opened.transitions:
                raise QportError(
                    f'Table "{config.table}" has learned nothing yet, so there is nothing to '
                    "evaluate. Train it first.",
                    "NOT_FOUND",
                )
        except BaseException:
            self.close()
            raise
        self.created, self.transitions = opened.created, opened.transitions
        self.settings = settings_from_wire(opened.settings)
        self.has_network = opened.settings.algorithm == pb.ALGORITHM_NETWORK

    def register(self) -> int:
        """Return a new client id, to stamp requests with."""
        request = pb.OpenTableRequest(must_exist=True, register_client=True)
        request.MergeFrom(self._request)
        return self.connection.call(self.connection.learner.OpenTable, request).client_id

    def opening(self, kind: type[pb.PlayRequest | pb.LearnRequest], **fields: Any) -> bytes:
        """Return the fields that the first message of a stream carries."""
        config = self.config
        request = kind(table=config.table, evaluate=config.evaluate, run=self.run, **fields)
        request.checkpoint = config.checkpoint
        return request.SerializeToString()

    def observation(self, observation: object, legal: object = None) -> pb.Observation:
        seen, mask = self.reader.observation(observation), self.reader.legal(legal)
        allowed = [action for action, is_legal in enumerate(mask or ()) if is_legal]
        if isinstance(seen, str):
            return pb.Observation(key=seen, legal_actions=allowed)
        return pb.Observation(features=seen, legal_actions=allowed)

    def best(self, observation: object, legal: object = None) -> pb.SelectActionResponse:
        """Ask what the learned policy does here. Nothing is learned."""
        seen = self.observation(observation, legal)
        request = pb.SelectActionRequest(table=self.config.table, observation=seen, greedy=True)
        request.checkpoint = self.config.checkpoint
        return self.connection.call(self.connection.learner.SelectAction, request)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
