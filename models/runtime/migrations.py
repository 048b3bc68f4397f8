"""Format versions of stored state, with one migration from each version to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import State


@dataclass(frozen=True)
class StateFormat:
    """`migrations[0]` turns version 1 into version 2, and so on. To change a format, append a migration.

    A migration works on plain data and imports no dtype or struct, since those change after it is written.

    >>> counter_format = StateFormat("counter", [lambda state: rename_keys(state, seen="record_count")])
    >>> counter_format.migrate({"format": 1, "seen": 7})
    {'format': 2, 'record_count': 7}
    """

    name: str
    migrations: Sequence[Callable[[State], State]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def add_version(self, state: State) -> State:
        return {"format": self.version, **state}

    def migrate(self, state: State) -> State:
        """Return `state` in the current version."""
        version = state.get("format")
        if type(version) is not int or version < 1:
            raise DriftwireError(f"the {self.name} state has no valid format version: found {version!r}")
        if version > self.version:
            raise DriftwireError(
                f"the {self.name} state has format {version}, but this release reads up to {self.version}: "
                "it was written by a newer driftwire; upgrade this worker"
            )
        for migration in self.migrations[version - 1 :]:
            state = migration(state)
        return state | {"format": self.version}


def rename_keys(values: Mapping[str, Any], /, **new_names: str) -> dict[str, Any]:
    """Return `values` with each `old="new"` applied. A missing old key raises KeyError."""
    unchanged = {name: value for name, value in values.items() if name not in new_names}
    return unchanged | {new_name: values[old_name] for old_name, new_name in new_names.items()}
