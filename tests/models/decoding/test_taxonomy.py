import pytest

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.taxonomy import Taxonomy
from tests.models.decoding.helpers import decode_rows

PAIRS = [("cops", "Police"), ("NYPD", "Police"), ("NYPD", "New York"), ("Café", "Drinks"), ("Police", "Police")]
PAIRS += [(name, name) for name in ("New York Times", "US", "C++", "machine learning", "art", "東京")]


def decode_concepts(record, fields=None, **options):
    decoder = Decoder(InputOptions(fields=fields or {}), taxonomy=Taxonomy(PAIRS, **options))
    return decode_rows("documents", record, decoder=decoder)[0]["concepts"]


def test_topics_become_concepts():
    assert decode_concepts({"concepts": [" COPS ", "nypd", "Cafe\u0301", "new  york", "Tea", 7]}) == [
        "Police",
        "New York",
        "Drinks",
        "Tea",
        "7",
    ]


def test_unmapped_topics_can_be_dropped():
    assert decode_concepts({"concepts": ["Tea", "cops", "Drinks"]}, keep_unmapped=False) == ["Police", "Drinks"]


def test_case_folding_can_be_disabled():
    assert decode_concepts({"concepts": ["COPS", "cops"]}, fold_case=False) == ["COPS", "Police"]
    assert decode_concepts({"text": "COPS like Art and art"}, fold_case=False) == ["art"]


def test_the_mapping_is_applied_once():
    decoder = Decoder(taxonomy=Taxonomy([("aa", "bb"), ("bb", "cc")]))
    assert [
        row["concepts"] for row in decode_rows("documents", {"concepts": ["aa"]}, {"text": "aa"}, decoder=decoder)
    ] == [
        ["bb"],
        ["bb"],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("COPS, cops and the NYPD's cafe\u0301.", ["Police", "New York", "Drinks"]),
        ("The New\nYork Times", ["New York Times"]),
        ("New York timeshares", ["New York"]),
        ("A party of artists", []),
        ("art police", ["art", "Police"]),
        ("Tell us", []),
        ("Tell the US", ["US"]),
        ("Machine-learning in C++, not C", ["machine learning", "C++"]),
        ("私は東京に行く", ["東京"]),
        ("", []),
    ],
)
def test_text_is_tagged_with_whole_labels(text, expected):
    assert decode_concepts({"text": text}) == expected


def test_explicit_concepts_override_the_text():
    assert decode_concepts({"concepts": [], "text": "cops"}) == []
    assert decode_concepts({"body": "cops"}, fields={"text": "body"}) == ["Police"]
