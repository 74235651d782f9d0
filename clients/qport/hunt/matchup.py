"""Who fights whom, and how to tell that of a trained table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from qport.hunt.expert import RECIPES
from qport.hunt.hunters import ATTACKS, Hunter, load_hunter
from qport.hunt.monsters import MONSTERS
from qport.schema.settings import Features, features_to_wire


@dataclass(frozen=True)
class Matchup:
    """The flags that choose a monster and a hunter."""

    monster: str = "barroth"
    hunter: str = "six-state"
    attack: str | None = None
    without: tuple[str, ...] = ()

    def load(self) -> Hunter:
        return load_hunter(self.hunter, self.monster, self.attack, self.without)


def recognise(features: Features, game: str, file: str | None = None) -> Matchup:
    """Find the matchup with these features, among the built-in hunters' or else a `file`'s.

    Where several have them, the one with the longest title that is part of `game` wins.
    """
    found, longest = Matchup(), -1
    for matchup in _matchups(file):
        hunter = matchup.load()
        if features_to_wire(hunter.features) != features_to_wire(features):
            continue
        for attack in None, *ATTACKS:
            title = hunter.with_attack(attack).title(matchup.monster)
            length = len(title) if title in game else 0
            if length > longest:
                found, longest = replace(matchup, attack=attack), length
    return found


def _matchups(file: str | None) -> Iterator[Matchup]:
    for monster in MONSTERS:
        if file:
            yield Matchup(monster, file)
            continue
        yield Matchup(monster, "six-state")
        yield Matchup(monster, "raw")
        groups = RECIPES[monster].groups
        for count in range(len(groups) + 1):
            for without in combinations(groups, count):
                yield Matchup(monster, "expert", without=without)
