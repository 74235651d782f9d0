"""What every chart shares: its style, and a font for each letter of the names in it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # A "$" in a name is a dollar.
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.formatter.useoffset": False,
}
# Matplotlib's own font of placeholders, which has a box for every letter.
_PLACEHOLDERS = "Last Resort"


@contextmanager
def chart(file: BinaryIO, image_format: str, inches: tuple[float, float]) -> Iterator["Figure"]:
    """Yield a figure to draw on, and then write it to the file."""
    # A bare Figure needs no display. It loads here so that CSV need not wait for it.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(inches, dpi=120, layout="constrained")
        yield figure
        _make_legible(figure, keep_text=image_format == "svg")
        figure.savefig(file, format=image_format)


def _make_legible(figure: "Figure", *, keep_text: bool) -> None:
    """Add installed fonts for letters that the usual one lacks. Spell out those that none has."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    # It remarks on each font that lacks the usual weight.
    logging.getLogger(font_manager.__name__).setLevel(logging.ERROR)
    texts = figure.findobj(Text)
    missing = {letter for text in texts for letter in text.get_text() if not letter.isascii()}
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    fonts = [name for name in installed if not name.startswith(_PLACEHOLDERS)]
    if keep_text:  # An SVG is drawn with its viewer's fonts.
        fonts += [name for name in installed if name not in fonts]
    families = []
    for family in ["DejaVu Sans", *fonts]:
        if not missing:
            break
        # A font may have been removed since it was listed, or hold only bitmaps.
        with suppress(OSError, RuntimeError, ValueError):
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[family]))
            )
            if found := {letter for letter in missing if font.get_char_index(ord(letter))}:
                families.append(family)
                missing -= found
    spelled = {ord(letter): ascii(letter)[1:-1] for letter in missing}
    for text in texts:
        if not text.get_text().isascii():
            text.set_fontweight("normal")  # A font's bold may have fewer letters.
            text.set_fontfamily(["sans-serif", *families])
            text.set_text(text.get_text().translate(spelled))
