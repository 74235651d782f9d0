"""What every client promises, as classes that a driver's tests inherit, wherever it lives.

A subclass sets `program` to the `Program` that starts its driver. See ../test_clients.py.
"""

import pkgutil

import pytest

pytest.register_assert_rewrite(
    *(each.name for each in pkgutil.iter_modules(__path__, f"{__name__}."))
)
