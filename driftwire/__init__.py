"""A live drift monitor for text classifiers and tagged documents. `driftwire.replay` runs it on tables or files."""

lazy from driftwire.agents.api.replay import replay
lazy from driftwire.agents.api.result import GateError, ReplayResult
lazy from driftwire.models.errors import DriftwireError

__all__ = ["DriftwireError", "GateError", "ReplayResult", "replay"]
