import numpy as np
import pytest

from driftwire.models.inputs.text import tokenizer


def tokenize(text, *, stems=False):
    """Return the spans of the words and pairs, or else of the words that gave a stem, and all results."""
    state, data = tokenizer.create_tokenizer(), np.frombuffer(text.encode(), np.uint8)
    tokenizer.tokenize(state, data, 0, len(data))
    tokens = state.tokens[0]
    spans = tokens["terms"][: tokens["term_count"]]
    spans = spans[tokenizer.is_stem(spans["hash"]) == stems]
    return [data[span["start"] : span["end"]].tobytes().decode() for span in spans], tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can't open, CAN’T open mp3", ["Can't", "open", "Can't open", "mp3", "open mp3"]),
        ("mail bob@example.org or https://x.io/a now", ["mail", "or", "now"]),
        ("card 4111 1111, order AB12345 at 10.0.0.1", ["card", "order", "at"]),
        ("The end.Next", ["The", "end", "The end", "Next"]),
        ("退款申请ok", ["退款", "款申", "退款申", "申请", "款申请", "ok"]),
        ("Привет ПРИВЕТ", ["Привет", "Привет ПРИВЕТ"]),
    ],
)
def test_terms_are_distinct_words_and_pairs_without_numbers_or_addresses(text, expected):
    terms, tokens = tokenize(text)
    assert (terms, tokens["length"], tokens["word_count"]) == (expected, len(text), len(text.split()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Refunds, refunded REFUNDING orders", ["Refunds", "orders"]),
        ("card cards", ["cards"]),
        ("Привет приветствие мира", ["Привет"]),
        ("AB12345 robert@example.org 退款申请", []),
    ],
)
def test_inflections_of_a_longer_word_share_one_stem(text, expected):
    assert tokenize(text, stems=True)[0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n", tokenizer.EMPTY),
        ("NaN", tokenizer.EMPTY),
        ("WHERE IS IT", tokenizer.UPPER_CASE),
        ("where is my parcel", tokenizer.LOWER_CASE),
        ("One<br>two", tokenizer.MARKUP),
        ("Fish &amp; chips", tokenizer.MARKUP),
        ("It’s".encode().decode("cp1252"), tokenizer.GARBLED),
        ("Caf\\u00e9", tokenizer.GARBLED),
        ("Is a < b, or b > c?? Voilà… «Été» São Paulo <a@b.org> C:\\users", None),
    ],
)
def test_formats_are_recognised(text, expected):
    assert tokenize(text)[1]["formats"] == (0 if expected is None else 1 << expected)
