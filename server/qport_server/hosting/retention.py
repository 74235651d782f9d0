"""Which checkpoint a word stands for, which is best, and which goes first."""

from collections.abc import Collection, Sequence

from qport_api.refusals import Refusal, invalid, listed, quoted
from qport_api.v1 import checkpoints_pb2 as pb
from qport_api.v1.learner_pb2 import REASON_CHECKPOINT_EXISTS, REASON_NO_CHECKPOINT
from qport_server.table.specs import PLAIN_NAME, PLAIN_NAME_RULE

Checkpoints = Sequence[pb.Checkpoint]  # Oldest first.

LEAST_INTERVAL = 1_000
_MOST_AUTOMATIC, _NEWEST_SPARED = 32, 8
# So many games keep their best checkpoint.
_PRIZED_GAMES = 8
# Fewer could be luck.
_TRUSTED_EPISODES = 10


def next_due(transitions: int) -> int:
    return transitions + max(LEAST_INTERVAL, transitions // 4)


def find(checkpoints: Checkpoints, word: str, table: str) -> pb.Checkpoint:
    wanted = word.strip().lower()
    if wanted == "best":
        found, advice = best(checkpoints, latest_game(checkpoints)), "Evaluate it or one of them."
    elif wanted == "undo":
        found, advice = undo(checkpoints), "It has not been rolled back."
    else:
        matches = (one for one in checkpoints if wanted in (str(one.number), one.name.lower()))
        found = next(matches, None) if wanted else None
        names = [one.name or str(one.number) for one in reversed(checkpoints)]
        advice = f"It has {listed(names)}. `qport checkpoints {table}` lists them."
    if found is None:
        message = f'Table "{table}" has no checkpoint {quoted(word)}. {advice}'
        raise Refusal(REASON_NO_CHECKPOINT, message)
    return found


def check_name(checkpoints: Checkpoints, name: str, table: str) -> None:
    if not PLAIN_NAME.fullmatch(name) or name.isdecimal() or name.lower() in ("best", "undo"):
        raise invalid(
            f"A checkpoint cannot be named {quoted(name)}. {PLAIN_NAME_RULE}, and not only "
            'digits, "best" or "undo".'
        )
    if name.lower() in (one.name.lower() for one in checkpoints):
        raise Refusal(
            REASON_CHECKPOINT_EXISTS,
            f'Table "{table}" has a checkpoint "{name}", which was left as it is. Use another '
            f"name, or first run `qport checkpoint {table} --delete {name}`.",
        )


def undo(checkpoints: Checkpoints) -> pb.Checkpoint | None:
    made = [one for one in checkpoints if one.kind == pb.CHECKPOINT_KIND_BEFORE_ROLLBACK]
    return made[-1] if made else None


def latest_game(checkpoints: Checkpoints) -> str:
    return next(iter(_evaluated_games(checkpoints)), "")


def _evaluated_games(checkpoints: Checkpoints) -> list[str]:
    """The one that was evaluated last comes first."""
    evaluations = [evaluation for one in checkpoints for evaluation in one.evaluations]
    evaluations.sort(key=lambda one: -one.time)
    return list(dict.fromkeys(evaluation.game for evaluation in evaluations))


def best(checkpoints: Checkpoints, game: str) -> pb.Checkpoint | None:
    """Of equals, the one that was made last."""
    ranked = [
        (evaluation.episodes >= _TRUSTED_EPISODES, evaluation.mean_score, place)
        for place, one in enumerate(checkpoints)
        for evaluation in one.evaluations
        if evaluation.game == game
    ]
    return checkpoints[max(ranked)[2]] if ranked else None


def add_evaluation(checkpoint: pb.Checkpoint, new: pb.Evaluation) -> None:
    merged = pb.Evaluation()
    merged.CopyFrom(new)
    for place, old in enumerate(checkpoint.evaluations):
        if old.game == new.game:
            merged.episodes += old.episodes
            merged.mean_score += (old.mean_score - new.mean_score) * old.episodes / merged.episodes
            del checkpoint.evaluations[place]
            break
    checkpoint.evaluations.append(merged)


def droppable(checkpoints: Checkpoints, in_use: Collection[int]) -> list[pb.Checkpoint]:
    games = _evaluated_games(checkpoints)[:_PRIZED_GAMES]
    prized = [undo(checkpoints), *(best(checkpoints, game) for game in games)]
    kept = {*in_use, *(one.number for one in prized if one)}
    automatic = (one for one in checkpoints if one.kind != pb.CHECKPOINT_KIND_SAVED)
    return [one for one in automatic if one.number not in kept]


def next_to_drop(
    checkpoints: Checkpoints, in_use: Collection[int], most_bytes: int
) -> pb.Checkpoint | None:
    """Return None once they are within the limits, or if no more may go."""
    loose = droppable(checkpoints, in_use)
    if len(loose) > _MOST_AUTOMATIC:
        return _least_missed(loose[:-_NEWEST_SPARED], checkpoints)
    if loose and sum(one.bytes for one in checkpoints) > most_bytes:
        return loose[0]
    return None


def _least_missed(candidates: Checkpoints, checkpoints: Checkpoints) -> pb.Checkpoint:
    """Return the one that leaves the smallest gap, as a share of the steps before it."""
    ordered = sorted(checkpoints, key=lambda one: one.transitions)
    steps = [0, *(one.transitions for one in ordered), 2 * ordered[-1].transitions]
    gaps = {
        one.number: (steps[place + 2] + LEAST_INTERVAL) / (steps[place] + LEAST_INTERVAL)
        for place, one in enumerate(ordered)
    }
    return min(candidates, key=lambda one: gaps[one.number])
