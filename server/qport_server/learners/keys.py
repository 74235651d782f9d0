"""Keys as rows of 64-bit words, which compiled code can hash and compare."""

from collections.abc import Sequence

import numpy as np

from qport_api.columns import Words

# Never part of UTF-8, so a key's own trailing zero bytes are not taken for padding.
_END = b"\xff"


def encode_keys(keys: Sequence[bytes]) -> Words:
    width = max(map(len, keys), default=0) // 8 + 1
    ended = np.array([key + _END for key in keys], f"S{8 * width}")
    return ended.view(np.uint64).reshape(len(keys), width)


def decode_keys(words: Words) -> list[str]:
    return [key[:-1].decode() for key in words.view(f"S{8 * words.shape[1]}").ravel().tolist()]
