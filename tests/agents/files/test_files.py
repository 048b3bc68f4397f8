import gzip
import json
import os
import threading
import tracemalloc
from collections import deque

import pytest

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files import json_lines
from driftwire.agents.files.decoding import decode_file
from driftwire.agents.files.rows import read_rows
from driftwire.agents.settings import load_settings
from driftwire.models.errors import DriftwireError
from tests.agents.files.helpers import decode_column, decode_path
from tests.models.decoding.helpers import (
    DOCUMENT,
    EVENT_TIME,
    NOW,
    PREDICTION,
    decode_rows,
    encode_value,
)

JSON_LINE = encode_value(DOCUMENT)
CSV_TEXT = "id,timestamp,model,margin\nr1,2026-03-01T09:00:00Z,spam,-1.5\n"


@pytest.mark.parametrize(
    "content",
    [
        JSON_LINE,
        JSON_LINE + b"\r\n",
        b"\xef\xbb\xbf" + JSON_LINE + b"\n",
        b"\n \n" + JSON_LINE + b"\n\t\r\n",
        gzip.compress(JSON_LINE),
        JSON_LINE.decode().encode("utf-16"),
        JSON_LINE + b"\r\r",
        json.dumps([DOCUMENT], indent=1).encode(),
    ],
    ids=["no newline", "crlf", "bom", "blank lines", "gzip", "utf-16", "cr", "array"],
)
def test_json_lines_variants_give_the_same_rows(write_file, content):
    assert decode_path(write_file("d.jsonl", content), "documents") == (decode_rows("documents", DOCUMENT), {})


def test_lines_keep_their_numbers_across_blocks(write_file, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 2**17)
    path = write_file("d.jsonl.gz", gzip.compress((JSON_LINE + b"\n\n") * 15_000 + b'hello\n{"concepts": []}\n'))
    rows, reasons_by_line = decode_path(path, "documents")
    assert (len(rows), list(reasons_by_line)) == (15_001, [30_001])
    assert (rows[-1]["id"], rows[-1]["time"]) == ("d.jsonl.gz:30002", NOW)


def test_progress_rises_to_one(write_file, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 2**17)
    path = write_file("d.jsonl", (JSON_LINE + b"\n") * 20_000)
    progress = [chunk.progress for chunk, _ in decode_file(path, "documents", build_decoder(load_settings({})), NOW)]
    assert progress == sorted(progress) and 0 < progress[0] < progress[-1] == 1


def test_an_oversized_line_is_rejected_without_being_loaded(write_file):
    path = write_file(
        "d.jsonl", b"\n".join([JSON_LINE, b'{"title": "' + b"x" * 30_000_000 + b'"}', JSON_LINE, b"hello"])
    )
    tracemalloc.start()
    try:
        rows, reasons_by_line = decode_path(path, "documents")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert len(rows) == 2 and list(reasons_by_line) == [2, 4] and "limit of 1,048,576 bytes" in reasons_by_line[2]


def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[JSON_LINE], daemon=True).start()
    assert decode_path(pipe, "documents") == (decode_rows("documents", DOCUMENT), {})


@pytest.mark.parametrize(
    "content",
    [
        CSV_TEXT,
        "\ufeff" + CSV_TEXT.replace("\n", "\r\n"),
        CSV_TEXT.replace("\n", "\r"),
        CSV_TEXT.replace(",", "\t"),
        CSV_TEXT.replace(",", " , "),
        CSV_TEXT.replace(",", ";").replace("1.5", "1,5"),
        CSV_TEXT.replace("-1.5", '"−1.5"'),
        CSV_TEXT.replace("id,timestamp", "ID,Timestamp"),
        CSV_TEXT.replace("2026-03-01T09:00:00Z", "1772355600000"),
        CSV_TEXT.replace("\n", ",,\n"),
        CSV_TEXT.replace("margin", "margin,variance,label").replace("1.5", "1.5,NA,NULL"),
        CSV_TEXT.replace("margin", "margin,variance,label"),
        "\n,,,\n" + CSV_TEXT + ",,,\n\n" + CSV_TEXT.splitlines()[0],
        gzip.compress(CSV_TEXT.encode()),
        CSV_TEXT.replace(",", "\t").encode("utf-16"),
        "Weekly export\n" + CSV_TEXT,
        "Margin\n\n" + CSV_TEXT,
        '"Margins; by day",,,\nModel,spam,,\nExported,2026-03-02,,\n,,,\n' + CSV_TEXT,
        "Request,Request,Model,Scores\n" + CSV_TEXT,
        "sep=;\n" + CSV_TEXT.replace(",", ";"),
        '\ufeff"sep=^"\r\n' + CSV_TEXT.replace(",", "^"),
        CSV_TEXT.replace(",spam", ', "spam" '),
        CSV_TEXT + "\ufeff" + CSV_TEXT.splitlines()[0],
    ],
    ids=range(23),
)
def test_csv_dialects_give_the_same_rows(write_file, content):
    assert decode_path(write_file("p.CSV", content), "predictions") == (decode_rows("predictions", PREDICTION), {})


@pytest.mark.parametrize(
    "cell",
    [
        "O'Neil, Tip;Tea",
        "O'Neil, Tip | Tea|",
        '["O\'Neil, Tip", "Tea"]',
        "[\"O'Neil, Tip\", 'Tea']",
        "['O\\'Neil, Tip'\n 'Tea']",
        '{"O\'Neil, Tip",Tea}',
    ],
)
def test_each_list_syntax_gives_the_same_concepts(write_file, cell):
    path = write_file("d.csv", 'id,concepts\n1,"{}"\n2,\n3,Tea\n'.format(cell.replace('"', '""')))
    assert decode_column(path, "documents", "concepts") == [["O'Neil, Tip", "Tea"], [], ["Tea"]]


def test_commas_between_concepts_need_a_setting(write_file):
    path = write_file("d.csv", 'id,concepts\n1,Tea\n2,"Police, London"\n')
    with pytest.raises(DriftwireError, match=r"line 3: 'Police, London' may be one .* DRIFTWIRE_LIST_SEPARATOR"):
        decode_path(path, "documents")
    assert decode_column(path, "documents", "concepts", list_separator=",") == [["Tea"], ["Police", "London"]]
    assert decode_column(path, "documents", "concepts", list_separator=";") == [["Tea"], ["Police, London"]]


@pytest.mark.parametrize(
    "table",
    [
        "logits\n1;3",
        'logits\n"1, 3"',
        'logits\n"[1, 3]"',
        "logits\n[[1. 3.]]",
        'logits\n"{0: 1, 1: 3}"',
        "id;logits\na;1,0|3,0",
        "logits\n2",
        "logits\n\"[{'label': 0, 'score': 1}, {'label': 1, 'score': 3}]\"",
        "Logits.0,Logits.1\n1,3",
    ],
)
def test_each_score_syntax_gives_the_same_margin(write_file, table):
    [row], _ = decode_path(write_file("p.csv", table), "predictions", model="m")
    assert (row["margin"], row["predicted"]) == (2, "1")


def test_classes_in_csv_are_normalized_as_in_json(write_file):
    path = write_file("l.csv", "label\n1.0\nTrue\nSpam\n007\n")
    assert decode_column(path, "labels", "label") == ["1", "true", "Spam", "007"]
    assert decode_column(write_file("l.csv", "label\nNA\nTrue"), "labels", "label", classes="NA,True") == ["NA", "True"]


def test_the_field_mapping_selects_columns(write_file):
    path = write_file("p.csv", "Request ID,When,label,wx\nr,2026-03-01 09:00,a,2\n")
    fields = json.dumps({"id": "Request ID", "timestamp": "when", "predicted": "label", "margin": "wx"})
    expected = {"time": EVENT_TIME, "id": "r", "model": "m", "margin": 2, "predicted": "a"}
    assert decode_path(path, "predictions", fields=fields, model="m") == ([expected], {})


def test_an_invalid_row_does_not_affect_the_others(write_file):
    table = 'id,concepts,title\n1,a,"two\nlines"\n2,a,un,quoted\n3,[a b],t\n4,a,' + "x" * 2**21 + "\n5,a,t\n"
    rows, reasons_by_line = decode_path(write_file("d.csv", table), "documents")
    assert [row["id"] for row in rows] == ["1", "5"]
    assert (
        "has 4 cells" in reasons_by_line[4]
        and "cannot read the list" in reasons_by_line[5]
        and "over the limit" in reasons_by_line[6]
    )


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "", "x", "[0.5 nan]", "{0: 1e999}", "{0: f()}"])
@pytest.mark.parametrize("field", ["margin", "scores"])
def test_an_invalid_number_is_rejected(write_file, field, cell):
    rows, reasons_by_line = decode_path(write_file("p.csv", f"model,{field}\nm,{cell}\nm,1\n"), "predictions")
    assert (len(rows), list(reasons_by_line)) == (1, [2])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("p.csv", CSV_TEXT.partition("\n")[2], "line 1: the file needs a header that names `margin`"),
        ("p.csv", "0,2026-03-01,spam,2\n" + CSV_TEXT, "line 1: this row is above the header on line 2"),
        ("p.csv", 'margin,"note\n1,a\n2,b\n', "line 1: a quotation mark is not closed"),
        ("p.csv", 'note,margin\n"open,1\n"closed",2\n', "line 2: a quotation mark is not closed"),
        ("p.csv", "margin,Margin\n1,2\n", "2 columns named 'margin'"),
        ("p.csv", CSV_TEXT + 'r2,"open\nr3,x\n', "line 3: a quotation mark is not closed"),
        ("p.csv", "margin;variance\n1,5;1.085\n", "line 2: '1.085' is unclear beside '1,5'"),
        ("p.csv", (CSV_TEXT + "é").encode("cp1252"), "not in the UTF-8 encoding"),
        ("p.csv", CSV_TEXT.encode("utf-16")[:-1], "not in the UTF-8 encoding"),
        ("p.json", json.dumps([PREDICTION], indent=1)[:-1], "one record per line"),
        ("p.json", json.dumps(PREDICTION, indent=1), "one record per line"),
        ("p.jsonl.gz", gzip.compress(JSON_LINE)[:-9], "incomplete gzip"),
        ("p.xlsx", "PK", "save it as Parquet, or as JSON Lines or CSV"),
    ],
    ids=range(13),
)
def test_an_unreadable_file_names_the_cause(write_file, name, content, reason):
    with pytest.raises(DriftwireError, match=f"{name}.*{reason}"):
        decode_path(write_file(name, content), "predictions")


@pytest.mark.parametrize("name", ["empty.csv", "empty.jsonl"])
def test_an_empty_file_has_no_rows(write_file, name):
    assert decode_path(write_file(name, ""), "documents") == ([], {})
    assert list(read_rows(write_file(name, ""))) == []


def test_read_rows_yields_line_numbers_and_fields(write_file):
    expected = [(2, {"review_text": "two\nlines", "label": "1"}), (5, {"review_text": "short", "label": ""})]
    assert list(read_rows(write_file("t.csv", 'Review Text;label;\n"two\nlines"; 1\n\nshort\n'))) == expected
    assert list(read_rows(write_file("t.jsonl", '\n{"Text": [1]}\n'))) == [(2, {"Text": [1]})]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("t.csv", "a,b\n1,2,3\n", "has 3 cells"), ("t.jsonl", "{}\n[]", "one JSON object"), ("t.jsonl", "{}\n{", "JSON")],
)
def test_read_rows_raises_for_an_invalid_row(write_file, name, content, reason):
    with pytest.raises(DriftwireError, match=f"line 2: .*{reason}"):
        deque(read_rows(write_file(name, content)))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DriftwireError, match=r"cannot read .*missing\.csv: No such file"):
        deque(read_rows(tmp_path / "missing.csv"))
