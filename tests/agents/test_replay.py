import json
from random import Random

from tests.agents.command_line import get_error_message, get_output
from tests.end_to_end.harness import read_stored_rows
from tests.streams import (
    START,
    generate_margins,
    generate_mixed_stream,
    make_predictions,
    write_input_files,
    write_lines,
)


def run_replay(output_directory, *arguments):
    return get_output("replay", "--out", output_directory, *arguments)


def read_results(output_directory):
    return read_stored_rows(f"sqlite:///{output_directory / 'driftwire.db'}"), (
        output_directory / "alerts.jsonl"
    ).read_text()


def test_an_unsorted_file_gives_the_sorted_file_s_result(tmp_path):
    records = [(stream, record | {"padding": "x" * 600}) for stream, record in generate_mixed_stream(1, 3000)]
    run_replay(tmp_path / "sorted", *write_input_files(tmp_path, records))
    Random(0).shuffle(records)
    run_replay(tmp_path / "shuffled", *write_input_files(tmp_path, records))
    assert read_results(tmp_path / "shuffled") == read_results(tmp_path / "sorted")
    assert '"kind":"concept"' in read_results(tmp_path / "sorted")[1]


def test_accept_makes_the_change_the_new_normal(tmp_path):
    records = [
        ("predictions", record) for record in make_predictions(generate_margins(2, (1000, 4), (2000, 1.5), (300, 4)))
    ]
    accept = {"id": "c", "timestamp": START + 1500, "action": "accept", "model": "m", "by": "ops"}
    run_replay(tmp_path / "out", *write_input_files(tmp_path, [*records, ("commands", accept)]))
    events = [json.loads(line) for line in read_results(tmp_path / "out")[1].splitlines()]
    first, resolved, second = (event["data"] for event in events if not event["type"].endswith("updated"))
    assert resolved["resolution"] == "Accepted as the new normal by ops."
    assert 1000 <= int(first["trigger_id"]) < 1100
    assert 3000 <= int(second["trigger_id"]) < 3100  # the old behaviour is now the change


def test_earlier_results_are_kept_unless_the_new_ones_are_requested_and_complete(tmp_path):
    output_directory, valid = tmp_path / "out", write_lines(tmp_path / "p.jsonl", make_predictions([1.0] * 8))
    run_replay(output_directory, "--predictions", valid)
    before = read_results(output_directory)
    assert before[0]["models"]["m", ""]["needed"] > 0
    assert "--overwrite" in get_error_message("replay", "--out", output_directory, "--predictions", valid)
    truncated = tmp_path / "cut.jsonl.gz"
    truncated.write_bytes(b"\x1f\x8b\x08")
    assert "gzip" in get_error_message("replay", "--out", output_directory, "--predictions", truncated, "--overwrite")
    assert "every record was rejected" in get_error_message(
        "replay", "--out", output_directory, "--documents", valid, "--overwrite"
    )
    assert read_results(output_directory) == before
    assert len(list(output_directory.iterdir())) == 4


def test_rejected_records_are_listed_with_their_lines(tmp_path):
    path = write_lines(tmp_path / "p.jsonl", [*make_predictions([1.0, None]), *make_predictions([1.0], first=2)])
    summary = json.loads(run_replay(tmp_path / "out", "--predictions", path, "--json"))
    assert (summary["records"], summary["rejected"]["count"]) == (2, 1)
    (dead_letter,) = map(json.loads, (tmp_path / "out/rejected.jsonl").read_text().splitlines())
    assert (dead_letter["origin"], json.loads(dead_letter["text"])["id"]) == ("p.jsonl:2", "1")
