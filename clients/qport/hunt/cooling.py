"""How a table's learning rate and exploration come down over its training."""

from dataclasses import dataclass

from qport.schema.settings import Schedule, Settings

# The other learners explore in ways of their own.
_COOLED_LEARNERS = ("q-learning", "double-q-learning", "expected-sarsa")


@dataclass(frozen=True, kw_only=True)
class Cooling:
    """Each state stands for many situations, so values settle only as the rate comes down."""

    # Each goes from its first value to its last, over this share of the steps.
    learning_rate: tuple[float, float] = (0.1, 0.003)
    epsilon: tuple[float, float] = (0.1, 0.003)
    network_rate: tuple[float, float] | None = None
    share: float = 0.9
    trace_decay: float | None = 0.7

    def defaults(self, steps: int) -> dict[str, Settings]:
        """Give a new table's settings for a run of this length, by the learner's name."""
        length = max(1, int(steps * self.share))
        settings = Settings(
            learning_rate=Schedule(*self.learning_rate, length),
            epsilon=Schedule(*self.epsilon, length),
        )
        if self.trace_decay is not None:
            settings["trace_decay"] = self.trace_decay
        defaults = dict.fromkeys(_COOLED_LEARNERS, settings)
        if self.network_rate:
            defaults["network"] = Settings(learning_rate=Schedule(*self.network_rate, length))
        return defaults
