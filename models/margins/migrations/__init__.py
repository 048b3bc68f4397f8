"""The format versions of the margin monitor's state."""

from driftwire.models.margins.migrations.version_2 import migrate_to_version_2
from driftwire.models.margins.migrations.version_3 import migrate_to_version_3
from driftwire.models.runtime.migrations import StateFormat

MARGIN_FORMAT = StateFormat("margin monitor", [migrate_to_version_2, migrate_to_version_3])
