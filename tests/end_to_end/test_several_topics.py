import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.streams import generate_margins, make_predictions


def test_topics_have_their_own_settings_and_may_be_added_and_removed(deployment):
    first_topic, second_topic = deployment.get_topic("first"), deployment.get_topic("second")
    margins = generate_margins(1, (1000, 4), (300, 1))
    records = make_predictions(margins, "ranker")
    expected = deployment.run_replay([("predictions", record) for record in records])
    assert expected.alerts_by_id

    def write_settings(topics, table):
        lines = [f"predictions_topic = {json.dumps(topics)}", f'[topics."{second_topic}"]', table]
        (deployment.directory / "driftwire.toml").write_text("\n".join(lines))

    # The model's history arrives on one topic, and the rest on another, in other fields and without the model's name.
    renamed = [{"id": each["id"], "timestamp": each["timestamp"], "wx": each["margin"]} for each in records[500:]]
    write_settings([first_topic, second_topic], 'fields = { margin = "wx" }')
    worker = deployment.start_worker().wait_until_ready()
    deployment.produce_records([*(("first", record, 0) for record in records[:500]), ("second", renamed[0], 0)])
    worker.wait_until_processed(500)
    worker.wait_until(lambda: worker.get_metric("driftwire_rejected_records_total", topic=second_topic) == 1)
    assert worker.get_metric("driftwire_records_total", topic=first_topic) == 500
    doctor_output = deployment.run_command("doctor", "--json", check=False).stdout
    assert f"predictions ({first_topic})" in doctor_output and f"such as {second_topic}/0/0" in doctor_output
    assert worker.stop() == 0

    write_settings([deployment.get_topic("third"), second_topic], 'fields = { margin = "wx" }\nmodel = "ranker"')
    deployment.run_command("dead-letters", "--resend")
    pq.write_table(pa.Table.from_pylist(renamed[1:]), deployment.directory / "p.parquet")
    deployment.run_command("send", "--predictions", "p.parquet", "--topic", second_topic)
    worker = deployment.start_worker()
    deployment.assert_results(expected)
    assert worker.get_metric("driftwire_records_total", topic=second_topic) == len(renamed)
