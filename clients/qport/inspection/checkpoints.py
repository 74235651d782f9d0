"""A table's checkpoints, as plain data."""

from datetime import UTC, datetime

from qport.inspection.inspector import Json
from qport_api.v1 import checkpoints_pb2 as pb


def title(checkpoint: pb.Checkpoint) -> str:
    named = f' ("{checkpoint.name}")' if checkpoint.name else ""
    return f"checkpoint {checkpoint.number}{named}"


def as_json(table: str, listing: pb.ListCheckpointsResponse) -> Json:
    return {
        "table": table,
        "best": listing.best or None,
        "undo": listing.undo or None,
        "game": listing.game,
        "checkpoints": list(map(_checkpoint, listing.checkpoints)),
    }


def _checkpoint(checkpoint: pb.Checkpoint) -> Json:
    kind = pb.CheckpointKind.Name(checkpoint.kind).removeprefix("CHECKPOINT_KIND_")
    return {
        "number": checkpoint.number,
        "name": checkpoint.name or None,
        "kind": kind.lower().replace("_", " "),
        "time": datetime.fromtimestamp(checkpoint.time, UTC).isoformat(timespec="seconds"),
        "steps": checkpoint.transitions,
        "episodes": checkpoint.episodes,
        "recent_score": checkpoint.recent_score if checkpoint.recent_episodes else None,
        "bytes": checkpoint.bytes,
        "evaluations": {
            one.game: {"episodes": one.episodes, "mean_score": one.mean_score}
            for one in checkpoint.evaluations
        },
    }
