"""The input monitor's settings."""

from driftwire.models.margins.options import PredictionOptions


class InputOptions(PredictionOptions, frozen=True, kw_only=True):
    store_excerpts: bool = False  # whether state and incidents hold the beginnings of texts
