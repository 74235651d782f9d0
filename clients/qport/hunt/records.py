"""Named tuples as numpy records, which is how compiled code reads and writes them."""

from typing import Any, TypeAlias, get_type_hints

import numpy as np
from numpy.typing import NDArray

# One element of a structured array. Compiled code reaches its fields as attributes.
Record: TypeAlias = Any
Records: TypeAlias = NDArray[np.void]


def layout(kind: type, **overrides: Any) -> np.dtype[np.void]:
    """Give the dtype that has the annotated fields of `kind`, nested ones included."""
    fields = get_type_hints(kind) | overrides
    return np.dtype(
        [
            (name, layout(field) if hasattr(field, "_fields") else field)
            for name, field in fields.items()
        ],
        align=True,
    )
