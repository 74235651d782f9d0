"""Writes a feature's bins as people read them."""

import sys

from qport_api.features import show_number
from qport_api.v1.learner_pb2 import Feature

# A feature needs an edge, so one that is to be ignored gets this, which nothing reaches.
UNREACHED_EDGE = sys.float_info.max


def is_ignored(feature: Feature) -> bool:
    """Whether it was made to have just one value."""
    return feature.count == 1 or UNREACHED_EDGE in feature.bins.edges[:1]


def show_bins(feature: Feature, start: int, stop: int) -> str:
    """Describe the bins from `start` to just below `stop`: "3", "3..5", "< 0.5" or "[0.5, 2)"."""
    if feature.count:
        return f"{start}..{stop - 1}" if stop - start > 1 else str(start)
    edges = feature.bins.edges
    if is_ignored(feature):
        return "any"
    low = _show_edge(feature, start - 1) if start else None
    high = _show_edge(feature, stop - 1) if stop <= len(edges) else None
    if low and high:
        return f"[{low}, {high})"
    return f">= {low}" if low else f"< {high}" if high else "any"


def _show_edge(feature: Feature, index: int) -> str:
    """Round an edge to four digits or so, but not by more than a hundredth of a bin beside it."""
    edges = feature.bins.edges
    edge = edges[index]
    gaps = [abs(other - edge) for other in edges[max(0, index - 1) : index + 2] if other != edge]
    slack = min(gaps, default=abs(edge)) / 100
    digits = next(n for n in range(4, 18) if abs(float(f"{edge:.{n}g}") - edge) <= slack)
    # The middle one of evenly spaced edges often misses zero by a rounding error.
    return show_number(0 if abs(edge) < slack * 1e-9 else float(f"{edge:.{digits}g}"))
