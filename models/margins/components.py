"""The state of a margin monitor, in the components that own it."""

from collections.abc import Container, Mapping
from typing import NamedTuple, Self

import numpy as np

from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.incidents.version_comparison import VersionComparisons
from driftwire.models.margins.kernel_output import KERNEL_OUTPUT
from driftwire.models.margins.labels.join import LabelJoin
from driftwire.models.margins.migrations import MARGIN_FORMAT
from driftwire.models.margins.multi_label.groups import LabelGroups
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.registry import Registry
from driftwire.models.runtime.state import State


class Reference(NamedTuple):
    """The versions that were fitted to reference records, from which new ones start."""

    registry: Registry
    label_groups: LabelGroups


class Components:
    def __init__(
        self, options: MarginOptions, overrides: Mapping[str, MarginOptions], *, alarms_enabled: bool = True
    ) -> None:
        self.registry = Registry(options, overrides, alarms_enabled=alarms_enabled)
        self.join = LabelJoin(options.prediction_horizon)
        self.findings = OpenFindings()
        self.comparisons = VersionComparisons()
        self.label_groups = LabelGroups(options, overrides, alarms_enabled=alarms_enabled)
        # These two are not stored.
        self.output = np.zeros(1, KERNEL_OUTPUT)[0]
        self.reference: Reference | None = None

    def create_context(self, slot: int) -> FindingContext:
        return self.registry.create_context(slot, self.findings)

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        model_slots, version_slots = self.registry.copy_models(source.registry, keys)
        self.join.copy_slots(source.join, model_slots, version_slots)
        self.findings.copy_keys(source.findings, keys)
        self.comparisons.copy_keys(source.comparisons, keys)
        for slot in version_slots.values():
            self.label_groups.adopt_group(self.create_context(slot), slot, source.label_groups)

    def snapshot(self) -> State:
        return MARGIN_FORMAT.add_version(
            {
                "registry": self.registry.snapshot(),
                "join": self.join.snapshot(),
                "findings": self.findings.snapshot(),
                "comparisons": self.comparisons.snapshot(),
                "label_groups": self.label_groups.snapshot(),
            }
        )

    def restore(self, state: State) -> None:
        state = MARGIN_FORMAT.migrate(state)
        self.registry.restore(state["registry"])
        self.join.restore(state["join"])
        self.findings.restore(state["findings"])
        self.comparisons.restore(state["comparisons"])
        self.label_groups.restore(state["label_groups"])
