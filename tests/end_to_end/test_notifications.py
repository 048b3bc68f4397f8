"""Real workers page loopback servers, through an outage of one destination and a crash."""

from http import HTTPStatus

import sqlalchemy as sa

from driftwire.agents.notifications.tables import notifications
from driftwire.agents.store.database import open_database
from tests.agents.command_line import run_command
from tests.services.receivers import HttpReceiver, SmtpReceiver
from tests.services.server import wait_until
from tests.streams import generate_margins, make_predictions, write_lines

SECRET = "s3cretT0ken"
MARGINS = generate_margins(6, (1000, 4), (300, 1))


def send_drift(deployment, model, command="send"):
    path = write_lines(deployment.directory / "predictions.jsonl", make_predictions(MARGINS, model))
    deployment.run_command(command, "--predictions", path)


def list_changes(receiver):
    return [(request.body["alert"]["subject"], request.body["change"]) for request in receiver.requests]


def count_attempts(workers, outcome):
    return sum(worker.get_metric("driftwire_notification_attempts_total", outcome=outcome) for worker in workers)


def test_each_page_and_resolution_arrives_once(deployment, monkeypatch):
    # With no checkpoint, the worker that takes over a shard publishes its alerts again.
    deployment.settings |= {"checkpoint_every": "1h", "log_level": "debug"}
    with HttpReceiver() as healthy, HttpReceiver(HTTPStatus.SERVICE_UNAVAILABLE) as failing, SmtpReceiver() as smtp:
        deployment.settings["notify"] = (
            f"json://me:{SECRET}@{failing.address}/{SECRET}, json://{healthy.address}/{SECRET}, "
            f"mailto://{smtp.address}?from=driftwire@example.com&to=on-call@example.com"
        )
        failing.is_answering.clear()
        send_drift(deployment, "archived", "backfill")
        send_drift(deployment, "spam")
        workers = [deployment.start_worker(), deployment.start_worker()]
        wait_until(lambda: count_attempts(workers, "delivered") == 2, workers[0].read_log)
        assert list_changes(healthy) == [("spam", "opened")]

        failing.is_answering.set()
        wait_until(lambda: any("HTTP status 503" in worker.read_log() for worker in workers))
        assert count_attempts(workers, "failed") > 0
        for worker in workers:
            worker.wait_until(lambda worker=worker: worker.get_metric("driftwire_pending_notifications") == 1)
        metrics_text = workers[0].http_get("/metrics").body
        for name, value in deployment.build_environment().items():
            monkeypatch.setenv(name, value)
        doctor = run_command("doctor")
        assert "URL 1 (json) is failing, because it answered with HTTP status 503; 1 pending" in doctor.out

        [owner] = wait_until(lambda: [each for each in workers if each.get_metric("driftwire_incident_open")])
        [survivor] = [worker for worker in workers if worker is not owner]
        owner.kill()
        failing.status = HTTPStatus.OK
        survivor.wait_until(lambda: "opened: Model spam" in survivor.read_log())
        deployment.run_command("delete", "--model", "spam", "--by", "me")
        survivor.wait_until(lambda: len(failing.requests) == len(healthy.requests) == len(smtp.messages) == 2)
        assert survivor.stop() == 0

    assert list_changes(healthy) == list_changes(failing) == [("spam", "opened"), ("spam", "resolved")]
    page, resolution = (message.get_content() for message in smtp.messages)
    incident = healthy.requests[0].body["alert"]["data"]
    assert incident["summary"] in page
    assert incident["link"] in page
    assert resolution.startswith("Deleted by me.")
    engine = open_database(deployment.database)
    with engine.connect() as connection:
        rows = connection.execute(sa.select(notifications)).all()
    engine.dispose()
    assert [(row.status, row.payload) for row in rows] == [("delivered", None)] * 6
    logs = [worker.read_log() for worker in deployment.workers]
    assert SECRET not in "".join([*logs, metrics_text, doctor.out, doctor.err, str(rows)])
