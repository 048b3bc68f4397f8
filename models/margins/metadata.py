"""The state of a version that kernels do not use: its names, and its totals from before an eviction."""

from typing import Any

from msgspec import Struct

from driftwire.models.margins.categories import MAX_CLASSES, OTHER_CLASS_NAME


class PriorTotals(Struct, frozen=True, kw_only=True):
    """A version's totals at its last eviction. If it is registered again, its SQL rows continue from these."""

    window_count: int = 0
    prediction_count: int = 0
    label_count: int = 0
    correct_count: int = 0
    first_time: int | None = None


class VersionMetadata(Struct, kw_only=True):
    model: str
    version: str  # "" if the records have none
    class_names: list[str] = []  # these three are indexed by code
    segment_names: list[str] = []
    genre_names: list[str] = []
    prior_totals: PriorTotals = PriorTotals()
    early_rows: list[dict[str, Any]] = []  # see `score_kinds.early_rows`
    pooled_keys: list[int] = []  # see `eviction.select_version_eviction`
    sample_names: list[str] = []  # see `labels.exported_labels`

    def get_class_name(self, code: int) -> str:
        return self.class_names[code] if code < MAX_CLASSES else OTHER_CLASS_NAME

    def get_category_names(self, column: str) -> list[str]:
        """`column` is one of `CATEGORY_COLUMNS`."""
        return {"predicted": self.class_names, "segment": self.segment_names, "genre": self.genre_names}[column]
