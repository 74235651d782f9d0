"""The features and the reward that a user's file gives."""

from collections.abc import Mapping

import numpy as np

from qport.errors import QportError
from qport.hunt.records import Records
from qport.hunt.userfile import UserFile
from qport.hunt.view import View
from qport.schema.settings import Features, features_to_wire
from qport_api.columns import Floats


class CustomRules:
    """Calls the file's features(view) and reward(view), once for each fight's view."""

    def __init__(self, path: str) -> None:
        self.file = UserFile(path)
        module = self.file.module
        self.features: Features = getattr(module, "FEATURES", {})
        functions = [getattr(module, name, None) for name in ("features", "reward")]
        if not (self.features and all(map(callable, functions))):
            raise QportError(
                f"{self.file.path.name} must define FEATURES, which gives each feature a count, "
                "bin edges or float, and the functions features(view) and reward(view)."
            )
        self.file.check_names(("FEATURES", "features", "reward", "ATTACK"))
        features_to_wire(self.features)

    def observe(self, views: Records) -> Floats:
        features, names = self.file.module.features, self.features.keys()
        with self.file.blamed():
            rows = [features(View._make(view)) for view in views.tolist()]
            for row in rows:
                if not isinstance(row, Mapping) or row.keys() != names:
                    raise ValueError(f"features(view) gave {row!r}, not a dict of {list(names)}")
            return np.array([[float(row[name]) for name in names] for row in rows])

    def reward(self, views: Records) -> Floats:
        reward = self.file.module.reward
        with self.file.blamed():
            rewards = [reward(View._make(view)) for view in views.tolist()]
            if None in rewards:
                raise ValueError("reward(view) gave None, not a number")
            return np.array(rewards, float)
