"""Creates the views of the registered monitors."""

import pkgutil
from collections.abc import Sequence

import sqlalchemy as sa

from driftwire.agents.registry import get_registrations
from driftwire.agents.report.views.base import ReportView
from driftwire.agents.report.views.generic import GenericView


def load_views(connection: sa.Connection) -> list[ReportView]:
    """Return the views in the order of their sections."""
    views: list[ReportView] = []
    for spec, class_path, _ in get_registrations():
        view_type = pkgutil.resolve_name(class_path) if class_path else GenericView
        views.append(view_type(spec, connection))
    return sorted(views, key=lambda view: view.position)


def find_view(views: Sequence[ReportView], incident_kind: str) -> ReportView | None:
    """Return None for `feed` incidents, and for those of a monitor that this process has not registered."""
    return next((view for view in views if incident_kind in view.spec.incident_kinds), None)
