"""What makes a step valid, and what to say of one that is not.

The server compiles the tests, and a client that cannot wait for its answer calls them as they are.
A feature's test is `bin_of`.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from qport_api import limits
from qport_api.features import show_number
from qport_api.refusals import Refusal, invalid, listed, past_limit, quoted
from qport_api.v1 import learner_pb2 as pb


def in_range(number: float) -> bool:
    """Whether a number can be a reward or a figure."""
    return abs(number) <= limits.MAGNITUDE


def bad_reward(reward: float) -> Refusal:
    return out_of_range("The reward", reward, pb.REASON_BAD_REWARD)


def bad_figure(name: str, value: float) -> Refusal:
    return out_of_range(f"The figure {quoted(name)}", value, pb.REASON_BAD_FIGURE)


def out_of_range(what: str, number: float, reason: pb.Reason.ValueType) -> Refusal:
    return invalid(
        f"{what} is {show_number(number)}, but it must be a finite number between "
        f"-{limits.MAGNITUDE} and {limits.MAGNITUDE}. Check how the game computes it.",
        reason,
    )


def bad_feature(feature: pb.Feature, value: float) -> Refusal:
    """Say why the value has no bin in this feature."""
    rule = "it must be a finite number. Check how the game computes it."
    if math.isfinite(value):
        rule = (
            f"it is counted, so it must be a whole number from 0 to {feature.count - 1}. Send one "
            "of those, or create a table with a larger count or with bins for it."
        )
    message = f"Feature {quoted(feature.name)} is {show_number(value)}, but {rule}"
    return invalid(message, pb.REASON_BAD_OBSERVATION)


def key_fits(size: int) -> bool:
    """Whether a key may take this many bytes."""
    return 0 < size <= limits.KEY_BYTES


def bad_key(key: str) -> Refusal:
    if not key:
        return invalid(
            "The key is empty, but this table has no features, so a key must name each state. "
            "Send one, such as the board as text.",
            pb.REASON_BAD_OBSERVATION,
        )
    return past_limit(
        f"The key {quoted(key)} takes {len(key.encode()):,} bytes, and the limit is "
        f"{limits.KEY_BYTES:,}. Send a hash of it."
    )


def no_legal_action() -> Refusal:
    return invalid(
        'No action is legal, but a game that goes on needs one. Allow one, such as "wait", or '
        "end the episode.",
        pb.REASON_NO_LEGAL_ACTION,
    )


def bad_action(action: int, actions: Sequence[str], what: str = "Action") -> Refusal:
    """Say why a game cannot have taken the action: it is unknown, or else it was not legal."""
    if action < len(actions):
        fault = (
            f"({quoted(actions[action])}) is not among its observation's legal actions. Send the "
            "actions that were legal when it was chosen."
        )
    else:
        fault = (
            f"is not in the table, which has 0-{len(actions) - 1} ({listed(actions)}). Send one of "
            "those, or create a table with more actions."
        )
    return invalid(f"{what} {action} {fault}", pb.REASON_BAD_ACTION)


def check_figure_names(names: Sequence[str], known: Collection[str] = ()) -> None:
    """`known` are the figures that the run has already."""
    check_names("figure", names, limits.FIGURES, pb.REASON_BAD_FIGURE)
    together = list(dict.fromkeys([*names, *known]))
    if len(together) > limits.FIGURES:
        raise past_limit(
            f"This run would have {len(together)} figures ({listed(together)}), and the limit is "
            f"{limits.FIGURES}. Use the same few names in every episode."
        )


def check_names(
    kind: str, names: Sequence[str], limit: int, reason: pb.Reason.ValueType = pb.REASON_BAD_REQUEST
) -> None:
    if len(names) > limit:
        raise past_limit(
            f"There are {len(names):,} {kind}s, and the limit is {limit:,}. Use fewer."
        )
    for name, count in Counter(names).items():
        if not 0 < len(name) <= limits.NAME_LENGTH or not name.isprintable():
            raise invalid(
                f"{quoted(name)} cannot be the {kind}'s name. "
                f"Use 1 to {limits.NAME_LENGTH} printable characters.",
                reason,
            )
        if count > 1:
            message = f"{count} {kind}s are named {quoted(name)}. Give each its own name."
            raise invalid(message, reason)
