"""Finds which column of a log holds what, by the names that people give them."""

from collections.abc import Sequence

from qport.formats.csv_file import ACTION, REWARD, CsvFile
from qport.formats.recording import plain, state_columns

# In each list of names, the first is the one that recordings use. A header that has it is taken at
# its word. Otherwise it must have just one of the others.
STATE = ("state", "observation", "obs", "s", "states", "observations")
_TERMINATED = ("terminated", "terminal", "terminals", "is_terminal", "is_terminated",
               "termination", "terminations", "term", "game_over")  # fmt: skip
# These are true at any end of an episode, in logs that also tell which kind it was.
_DONE = ("done", "dones", "is_done")
_LESS_USUAL_DONE = ("done", "d", "end", "ended", "finished", "episode_end", "is_last")
_TRUNCATED = ("truncated", "is_truncated", "truncation", "truncations", "trunc", "timeout",
              "timeouts", "timed_out", "time_limit", "TimeLimit.truncated")  # fmt: skip
_EPISODE = ("episode", "episodes", "ep", "episode_id", "eps_id", "episode_number", "episode_num",
            "episode_index", "trajectory", "trajectory_id")  # fmt: skip
_LEGAL = ("legal", "legal_actions", "legal_moves", "valid_actions", "action_mask")
# How a name is marked as the one before the action, or the one after it.
_BEFORE = ("current_{}", "cur_{}", "curr_{}", "old_{}", "prev_{}", "previous_{}", "from_{}",
           "{}_before", "{}_t")  # fmt: skip
_AFTER = ("next_{}", "{}_next", "new_{}", "{}_new", "to_{}", "{}_after", "{}'", "{}\N{PRIME}",
          "{}_prime", "{}_t+1", "{}_tp1")  # fmt: skip


class Columns:
    """The position of each of a log's columns, or None for one that it does not have."""

    def __init__(self, file: CsvFile, features: Sequence[str]) -> None:
        names = state_columns(features)
        purpose = "for that feature of the table" if features else "to name each state"
        self.before = []
        for name in names:
            # A lone feature, or a key, may go by any word for a state.
            stems = (name, *STATE) if len(names) == 1 else (name,)
            spellings = [*stems, *(form.format(stem) for stem in stems for form in _BEFORE)]
            self.before.append(file.require(purpose, *spellings))
        self.action, self.reward = action_and_reward(file)
        twins = [next_names(file, file.names[column]) for column in self.before]
        self.after = None
        if any(file.has(*spellings) for spellings in twins):
            self.after = [file.require("for the next observation", *one) for one in twins]
        self.legal = legal_column(file)
        self.next_legal = file.find(*(form.format(name) for name in _LEGAL for form in _AFTER))
        self.terminated = file.find(*_TERMINATED)
        self.done = file.find(*_DONE)
        if self.terminated is None and self.done is None:
            self.done = file.find(*_LESS_USUAL_DONE)
        self.truncated = file.find(*_TRUNCATED)
        self.episode = file.find(*_EPISODE)
        self.figures = file.find("figures")

    @property
    def tell_endings(self) -> bool:
        return self.terminated is not None or self.done is not None


def action_and_reward(file: CsvFile) -> tuple[int, int]:
    action = file.require("for the action taken", *ACTION)
    return action, file.require("for what the action earned", *REWARD)


def legal_column(file: CsvFile) -> int | None:
    return file.find(*_LEGAL)


def may_be_feature(name: str) -> bool:
    """Whether a name is not that of another column, which may have a "next" twin too."""
    others = (*_LEGAL, *_DONE, _TERMINATED[0], _TRUNCATED[0], _EPISODE[0])
    return plain(name) not in map(plain, others)


def names_a_state(name: str) -> bool:
    return plain(stem_of(name)) in ("key", *STATE)


def stem_of(name: str) -> str:
    """Drop what marks a name as the one before the action: "old_x" gives "x"."""
    for form in _BEFORE:
        start, end = form.split("{}")
        words = name.casefold().replace(" ", "_").replace("-", "_")
        if words.startswith(start) and words.endswith(end) and len(words) > len(start + end):
            return name[len(start) : len(name) - len(end)]
    return next(
        (s for s in STATE for form in _BEFORE if plain(form.format(s)) == plain(name)), name
    )


def next_names(file: CsvFile, name: str) -> list[str]:
    """Return what the column may be called that holds this one's value after the action."""
    stems = [name]
    if not file.has(stem := stem_of(name)):
        stems.append(stem)
    names = [form.format(stem) for stem in stems for form in _AFTER]
    if names_a_state(name):
        words = [word for word in STATE if plain(word) == plain(stem) or not file.has(word)]
        names += [form.format(word) for word in words for form in _AFTER]
    # Only an "s" is marked with a letter: "xp" is not the next "x".
    if name[:1] in "sS" and not name[1:2].isalpha():
        names += [f"sp{name[1:]}", f"ns{name[1:]}"]
    return names
