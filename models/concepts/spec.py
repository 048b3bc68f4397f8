"""The concept monitor's entry in the registry of monitors."""

from driftwire.models.batches import DOCUMENTS
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.rows import CONCEPT_EXAMPLES, CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.monitor import MonitorSpec
lazy from driftwire.models.concepts.monitor import ConceptMonitor

CONCEPT_MONITOR = MonitorSpec(
    name="concepts",
    streams=("documents", "commands"),
    key="corpus",
    schema=DOCUMENTS,
    options_type=ConceptOptions,
    create_monitor=lambda config: ConceptMonitor(config.options, config.mapping),
    tables=(CONCEPT_WINDOWS, CONCEPTS, CONCEPT_EXAMPLES),
    incident_kinds=("concept", "corpus"),
)
