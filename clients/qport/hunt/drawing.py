"""Draws a fight, in the terminal or as a GIF."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import BinaryIO

from PIL import Image, ImageColor, ImageDraw, ImageFont
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from qport.hunt.facts import HUNTER_LIFE
from qport.hunt.scene import Scene, Spot

TICK_SECONDS = 0.05

_COLOURS = {
    Spot.FLOOR: "#232834",
    Spot.THREAT: "#7a5f2b",
    Spot.DANGER: "#e5484d",
    Spot.MONSTER: "#9b87d6",
    Spot.HEAD: "#53438a",
    Spot.ROCK: "#c9c9c9",
    Spot.HUNTER: "#4fe3a3",
}
# A character for each spot, which tells them apart where there is no colour, then a life bar's.
_BLOCKS, _ASCII = "·░▒█▓o@━", ".:x#Ho@="
_PALETTE = [channel for colour in _COLOURS.values() for channel in ImageColor.getrgb(colour)]
_PAPER, _INK = "#12151c", "#e8eaf0"
_KEY = {Spot.THREAT: "about to be hit", Spot.DANGER: "hurts now"}
_SIDE, _MARGIN, _HEADER = 390, 12, 56


def _lives(scene: Scene) -> Iterator[tuple[Spot, str, float, float]]:
    yield Spot.HUNTER, "hunter", scene.facts.hunter.life, HUNTER_LIFE
    yield Spot.MONSTER, scene.monster.name, scene.facts.monster.life, scene.monster.life


def _caption(scene: Scene) -> str:
    doing = scene.move.name if scene.facts.monster.life > 0 else "slain"
    return f"decision {scene.decisions}: {doing}"


def play_in_terminal(fight: Sequence[Scene]) -> None:
    console = Console()
    characters = _ASCII if console.options.ascii_only else _BLOCKS
    if console.is_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            for scene in fight:
                live.update(_as_text(scene, characters), refresh=True)
                time.sleep(TICK_SECONDS)
    console.print(_as_text(fight[-1], characters))


def _as_text(scene: Scene, characters: str) -> Group:
    # A character is about twice as tall as it is wide.
    rows = [
        Text.assemble(
            *((characters[spot] * len(list(run)), _style(spot)) for spot, run in groupby(row))
        )
        for row in scene.ground(39, 20).tolist()
    ]
    notes = [
        Text.assemble(
            f"{name:<8}",
            (f"{characters[-1] * round(20 * life / full):<20}", _style(spot)),
            f"{life:>6.0f}",
        )
        for spot, name, life, full in _lives(scene)
    ]
    notes += [Text(), Text(_caption(scene)), Text()]
    key = {Spot.HUNTER: "the hunter", Spot.HEAD: "the monster's head"} | _KEY
    notes += [Text.assemble((characters[spot], _style(spot)), " ", key[spot]) for spot in key]
    for row, note in zip(rows, notes, strict=False):
        row.append_text(Text("   ") + note)
    return Group(*rows)


def _style(spot: Spot) -> str:
    return "dim" if spot == Spot.FLOOR else _COLOURS[spot]


def save_gif(fight: Iterable[Scene], file: BinaryIO) -> None:
    font = ImageFont.load_default(14)
    frames = [_as_image(scene, font) for scene in fight]
    durations = [int(1000 * TICK_SECONDS)] * (len(frames) - 1) + [1500]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _as_image(scene: Scene, font: ImageFont.FreeTypeFont | ImageFont.ImageFont) -> Image.Image:
    image = Image.new("RGB", (_SIDE + 2 * _MARGIN, _SIDE + _HEADER + 34), _PAPER)
    ground = Image.frombytes("P", (_SIDE, _SIDE), scene.ground(_SIDE, _SIDE).tobytes())
    ground.putpalette(_PALETTE)
    image.paste(ground, (_MARGIN, _HEADER))
    draw, right = ImageDraw.Draw(image), _MARGIN + _SIDE
    for top, (spot, name, life, full) in zip((12, 32), _lives(scene), strict=True):
        draw.text((_MARGIN, top + 6), name, _INK, font, "lm")
        draw.text((right, top + 6), f"{life:.0f}", _INK, font, "rm")
        draw.rectangle((72, top, 360, top + 12), _COLOURS[Spot.FLOOR])
        if life > 0:
            draw.rectangle((72, top, 72 + 288 * life / full, top + 12), _COLOURS[spot])
    line = _HEADER + _SIDE + 17
    draw.text((_MARGIN, line), _caption(scene), _INK, font, "lm")
    for left, (spot, meaning) in zip((205, 324), _KEY.items(), strict=True):
        draw.rectangle((left, line - 5, left + 10, line + 5), _COLOURS[spot])
        draw.text((left + 15, line), meaning, _INK, font, "lm")
    return image.quantize(64, Image.Quantize.FASTOCTREE)
