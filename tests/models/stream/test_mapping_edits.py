"""A shard that restarts with another mapping opens no incident for the edit, and still detects real changes."""

import pytest

from driftwire.models.concepts.spec import CONCEPT_MONITOR
from tests.models.concepts.streams import TOPICS, build_batch, generate_news, make_step
from tests.models.stream.feeding import ShardRunner

EDITS = {
    "renames": {f"{topic} {rank}": f"{topic} {rank}b" for topic in TOPICS[2:] for rank in range(3)},
    "merge": {f"{topic} 0": "Merged" for topic in TOPICS[2:]},
    "amazon": {"Amazon": "Amazon Inc"},
}


def run_with_edit(tmp_path, mappings, declared_mappings):
    """Amazon changes context long after the edit. Return the concepts of the incidents that open."""
    runner, stream = ShardRunner(CONCEPT_MONITOR), generate_news(12_000, retail_probability=make_step(10_000))
    stream = [[mappings[index >= 6000].get(tag, tag) for tag in tags] for index, tags in enumerate(stream)]
    batch = CONCEPT_MONITOR.conform_batch(build_batch(stream))
    for index, mapping in enumerate(declared_mappings):
        path = tmp_path / "mapping.csv"
        path.write_text("topic,concept\nunused,Unused\n" + "".join(f"{a},{b}\n" for a, b in mapping.items()))
        runner.restart(mapping=path)
        runner.send_batch(batch.slice(6000 * index, 100))
        runner.restart(mapping=path)
        runner.send_batch(batch.slice(6000 * index + 100, 5900))
    openings = [alert for alert in runner.list_alerts() if alert.type.endswith("opened")]
    return [(alert.subject, int(alert.data.trigger_id) >= 10_000) for alert in openings]


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize("is_removed", [False, True])
def test_an_edit_opens_no_incident(name, is_removed, tmp_path):
    mappings = [EDITS[name], {}] if is_removed else [{}, EDITS[name]]
    assert any(not is_real for _, is_real in run_with_edit(tmp_path, mappings, [{}, {}]))
    assert run_with_edit(tmp_path, mappings, mappings) == [(mappings[1].get("Amazon", "Amazon"), True)]
