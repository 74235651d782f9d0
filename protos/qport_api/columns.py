"""Arrays to the wire, without a Python loop.

A packed field of fixed-size numbers is a tag, a length and the array's own bytes, and serialized
messages merge when joined. Reading needs no help: `np.asarray` takes a repeated field at once.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Words = NDArray[np.uint64]
Endings = NDArray[np.uint8]

_DTYPES: dict[int, np.dtype[Any]] = {
    FieldDescriptor.TYPE_DOUBLE: np.dtype("<f8"),
    FieldDescriptor.TYPE_FIXED32: np.dtype("<u4"),
    FieldDescriptor.TYPE_FIXED64: np.dtype("<u8"),
    FieldDescriptor.TYPE_BOOL: np.dtype(bool),
}
_LENGTH_DELIMITED = 2


def pack(kind: type[Message], **columns: ArrayLike | bytes | Sequence[bytes] | None) -> bytes:
    """Serialize a `kind` from arrays. A field that holds messages takes them serialized."""
    parts: list[Any] = []
    fields = _fields(kind.DESCRIPTOR)
    for name, column in columns.items():
        if column is None:
            continue
        tag, dtype = fields[name]
        if dtype is not None:
            array = np.ascontiguousarray(column, dtype)
            parts += tag, _varint(array.nbytes), array
        else:
            for message in column if isinstance(column, list) else [column]:
                parts += tag, _varint(len(message)), message  # type: ignore[arg-type]
    return b"".join(parts)


@cache
def _fields(kind: Descriptor) -> Mapping[str, tuple[bytes, np.dtype[Any] | None]]:
    return {
        field.name: (_varint(field.number << 3 | _LENGTH_DELIMITED), _DTYPES.get(field.type))
        for field in kind.fields
        if field.type in _DTYPES or field.message_type
    }


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
