import csv
import io
import json
import random

import pytest

from driftwire.agents.files.csv import table
from driftwire.agents.files.rows import read_rows
from driftwire.models.errors import DriftwireError
from tests.agents.files.helpers import decode_column, decode_path
from tests.models.decoding.helpers import decode_rows

NUMBER_CELLS = ["1.5", "-2", "+3", "1e-3", ".5", "5.", "0", "", "NA", "nan", "inf", "1e999", "x", "−1", "1_0", " 7 "]
CATEGORY_CELLS = ["a", "b", "1.0", "TRUE", "", "NULL", "['a', 'b']", "[]", "[0 1]", "x" * 300]
SCORE_CELLS = [
    ["[0.2, 0.8]", "[0.7,0.3]", "[1, 0]", "", "[0.1, 0.2, 0.7]"],
    ["0.2;0.8", "0.9 ; 0.1", "NA"],
    ['{"a": 0.2, "b": 0.8}', '{"a": 0.6, "b": 0.6}', '{"a": 1, "b": 0}', '{"b": 0.5, "a": 0.5}', '{"c": 0.9}'],
    ["0.3", "0", "1"],
    ["[0.2 0.8]", "[[0.2, 0.8], [0.6, 0.4]]", "[]", "[nan, 1]", "{}", "{'a': 0.5, 'b': None}", "x;y", "[2, 3]", "["],
]
CONCEPT_CELLS = [["a;b", "a", "", " a ;; b;", "é"], ['["a", "b"]', "[]"], ["['a' 'b']", "[1, 2]", "[a b]", "<a><b>"]]
EMBEDDING_CELLS = [[str([0.5, -1] * 4), "[1, 2]", ""], ["AAAA" * 16, "NA"], ["[1 2 3 4 5 6 7 8]", "?", "[nan]"]]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def draw_cells(rng, cell_groups):
    """Most columns have one syntax, so that they take the fast paths."""
    cells = [cell for group in rng.sample(cell_groups, rng.choice([1, 1, 2])) for cell in group]
    cells = rng.sample(cells, rng.randint(1, len(cells)))
    return [rng.choice(cells) for _ in range(12)]


@pytest.mark.parametrize("seed", range(40))
def test_columns_decode_like_the_same_rows_as_json(write_file, seed):
    rng = random.Random(seed)
    number_groups, score_field = [NUMBER_CELLS[:8], NUMBER_CELLS], rng.choice(["probabilities", "scores", "logits"])
    groups_by_name = {
        "id": [["a", "17", "17.0"], ["", "x" * 2000]],
        "timestamp": [["1772355600", "1772355600123"], ["2026-03-01", "2026-03-01T09:00:00Z", "", "46082", "?"]],
        "label": [CATEGORY_CELLS[:6], CATEGORY_CELLS],
        "concepts": CONCEPT_CELLS,
        "text": [["", " a text "], ["é" * 9000]],
        "embedding": EMBEDDING_CELLS,
    }
    groups_by_name |= rng.choice(
        [
            {"margin": number_groups, "variance": number_groups, "predicted": [CATEGORY_CELLS[:5], CATEGORY_CELLS]},
            {score_field: SCORE_CELLS},
            {score_field: SCORE_CELLS, "margin": number_groups},
            {f"{score_field}.a": number_groups, f"{score_field}.b": number_groups},
        ]
    )
    columns = [[name, *draw_cells(rng, groups)] for name, groups in groups_by_name.items()]
    path = write_file("r.csv", format_csv(zip(*columns, strict=True)))
    for stream in ("predictions", "documents", "labels"):
        rows, reasons_by_line = decode_path(path, stream, model="m")  # which compares the two
        assert len(rows) + len(reasons_by_line) >= 12


@pytest.mark.parametrize("seed", range(20))
def test_cells_and_line_numbers_equal_those_of_the_csv_module(write_file, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", rng.choice([1, 50, 10_000]))
    monkeypatch.setattr(table, "_HEADER_SEARCH_CHARACTERS", 1)
    delimiter, alphabet = rng.choice(",;\t|"), [*'ab,;\t|"\n\\é \0', "a long run of plain text"]
    rows = [
        ["x" + "".join(rng.choices(alphabet, k=rng.randrange(6))) for _ in range(rng.choice([3, 3, 3, 2, 1, 0]))]
        for _ in range(60)
    ]
    text = format_csv([["a", "b", "c"], *rows], delimiter=delimiter, quoting=rng.choice([0, csv.QUOTE_ALL]))
    expected, line_number = [], 2
    for row in rows:
        if row:
            expected.append((line_number, dict(zip("abc", map(str.strip, [*row, "", ""]), strict=False))))
        line_number += 1 + "".join(row).count("\n")
    assert list(read_rows(write_file("t.csv", text))) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"A \"fine\" tea, hot"', 'A "fine" tea, hot'),
        (r'"12\""', '12"'),
        (r'"\"C:\\tea\\\""', '"C:\\tea\\"'),
        ('"A ""fine"" tea"', 'A "fine" tea'),
        ('"C:\\tea\\"', "C:\\tea\\"),
        (r"C:\new", r"C:\new"),
        ('A 12" pot', 'A 12" pot'),
        ('"Tea" is back', '"Tea" is back'),
    ],
)
def test_each_quoting_style_is_read(write_file, cell, expected):
    path = write_file("d.csv", f'title,concepts\nfirst,a\n{cell},a\n"last",a\n')
    assert decode_column(path, "documents", "title") == ["first", expected, "last"]


@pytest.mark.parametrize("summary", ["Total,,,1.75", "GRAND TOTAL:,,m,1.75", "Exported by ops on 2 March"])
def test_a_summary_row_is_rejected(write_file, summary):
    text = f"id,timestamp,model,margin\ntotal,2026-03-01,m,1.25\nr2,,m,0.5\n{summary}\n"
    rows, reasons_by_line = decode_path(write_file("p.csv", text), "predictions", model="m")
    assert [row["id"] for row in rows] == ["total", "r2"]
    assert list(reasons_by_line) == [4] and "is a total or a note" in reasons_by_line[4]


def test_a_name_is_not_a_summary_label(write_file):
    assert decode_column(write_file("d.csv", "concepts\nTotal\n"), "documents", "concepts") == [["Total"]]
    assert decode_column(write_file("d.csv", "concepts,timestamp\nTotal,\n"), "documents", "concepts") == [["Total"]]
    assert list(decode_path(write_file("p.csv", "id,margin\n1,2\nTotal,2\n"), "predictions", model="m")[1]) == [3]


def test_an_id_is_the_same_as_in_json(write_file):
    rows, reasons_by_line = decode_path(
        write_file("d.csv", "id,concepts\n17.0,\n2603.00010,\n1.23E+17,\n"), "documents"
    )
    assert [row["id"] for row in rows] == [decode_rows("documents", {"id": 17, "concepts": []})[0]["id"], "2603.00010"]
    assert "has lost digits" in reasons_by_line[4]


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
class TestTagsInOneString:
    @pytest.fixture
    def write_tags(self, write_file, name):
        def write(*cells):
            if name.endswith(".csv"):
                return write_file(name, format_csv([["concepts"], *zip(cells)]))
            return write_file(name, "\n".join(json.dumps({"concepts": cell}) for cell in cells))

        return write

    def test_angle_brackets_separate_tags(self, write_tags):
        assert decode_column(write_tags("<go><c++>", "<go>"), "documents", "concepts") == [["go", "c++"], ["go"]]
        assert decode_column(write_tags("</p><b>"), "documents", "concepts", list_separator=";") == [["</p><b>"]]

    @pytest.mark.parametrize("cells", [["math.ST stat.TH"], ["go rust", "go", "rust wasm"], ["#tea #kenya"]])
    def test_spaces_between_tags_need_a_setting(self, write_tags, cells):
        try:
            message = str(decode_path(write_tags(*cells), "documents")[1])
        except DriftwireError as error:
            message = str(error)
        assert "DRIFTWIRE_LIST_SEPARATOR" in message
        expected = [cell.split() for cell in cells]
        assert decode_column(write_tags(*cells), "documents", "concepts", list_separator=" ") == expected


def test_names_with_spaces_stay_whole(write_file):
    names = ["New York", "New Delhi", "Foreign policy", "Energy policy", "Tea", "Green tea"]
    path = write_file("d.csv", "\n".join(["concepts", *names]))
    assert decode_column(path, "documents", "concepts") == [[name] for name in names]
