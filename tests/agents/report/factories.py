"""Factories of stored rows, for database states that would take a long stream to reach."""

from datetime import UTC, datetime, timedelta

from driftwire.agents.store.schema import UtcDateTime, get_table

START = datetime(2026, 3, 1, tzinfo=UTC)
_DEFAULTS_BY_TYPE = {str: "", int: 0, float: 0.0, bool: False}


def get_day(offset):
    return START + timedelta(days=offset)


def insert_rows(engine, table_spec, rows):
    """Insert dicts, with a default value in each column that they omit."""
    table = get_table(table_spec)
    defaults = {column.name: _get_default(column) for column in table.columns}
    with engine.begin() as connection:
        connection.execute(table.insert(), [defaults | row for row in rows])


def _get_default(column):
    if column.nullable:
        return None
    return START if isinstance(column.type, UtcDateTime) else _DEFAULTS_BY_TYPE.get(column.type.python_type, {})


def make_concept(name, **fields):
    return {"corpus": "default", "concept": name, "documents": 500, "last_seen": get_day(10), "spellings": []} | fields


def make_concept_windows(name, neighbour_counts, **fields):
    """Return one daily bin for each mapping in `neighbour_counts`."""
    common = {"corpus": "default", "concept": name, "bins": "flexible", "documents": 50, "cosine": 0.9, "kl": 0.2}
    return [
        common | _make_daily_window(number) | {"neighbours": counts} | fields
        for number, counts in enumerate(neighbour_counts)
    ]


def make_model(name, **fields):
    return {"model": name, "records": 2000, "last_seen": get_day(10)} | fields


def make_margin_windows(name, medians, **fields):
    """Return one daily window for each of `medians`."""
    common = {"model": name, "records": 200, "classes": {"yes": 120, "no": 80}, "labelled": 10, "correct": 9}
    return [
        common | _make_daily_window(number) | {"p10": median / 2, "p50": median, "p90": median * 2} | fields
        for number, median in enumerate(medians)
    ]


def _make_daily_window(number):
    return {"number": number, "started": get_day(number), "ended": get_day(number + 1)}


def make_incident(kind, name, **fields):
    subjects_by_kind = {"concept": {"corpus": "default", "concept": name}, "corpus": {"corpus": name}, "feed": {}}
    subject = subjects_by_kind.get(kind, {"model": name})
    times = {"onset": get_day(5), "opened": get_day(6), "updated": get_day(6)}
    common = {"id": f"{kind}-{name}", "kind": kind, "subject": name, "severity": "warning", "summary": f"{name} moved."}
    return common | subject | times | fields
