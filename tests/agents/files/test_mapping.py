import pytest

import driftwire
from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files import mapping as mapping_module
from driftwire.agents.settings import load_settings
from driftwire.models.errors import DriftwireError
from tests.agents.command_line import get_error_message, get_json_output
from tests.models.decoding.helpers import decode_rows

TURTLE = """
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix : <http://example.org/> .
:all a skos:ConceptScheme ; skos:prefLabel "Everything"@en .
:gold a skos:Concept ; skos:prefLabel "Gold"@en-GB, "Or"@fr ; skos:altLabel "bullion" ; skos:hiddenLabel "glod"@en .
:tea a skos:Concept ; xl:prefLabel [ xl:literalForm "Tee"@de ] .
"""
XML = """<?xml version="1.0"?>
<!DOCTYPE rdf:RDF [<!ENTITY external SYSTEM "{external}">]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:skos="http://www.w3.org/2004/02/skos/core#">
  <skos:Concept rdf:about="http://example.org/gold">
    <skos:prefLabel>Gold&external;</skos:prefLabel><skos:altLabel>bullion</skos:altLabel>
  </skos:Concept>
</rdf:RDF>
"""


@pytest.fixture
def decode_concepts(tmp_path):
    def decode(name, mapping, record, **settings):
        (tmp_path / name).write_text(mapping, "utf-8")
        environment = {
            f"DRIFTWIRE_{key.upper()}": str(value) for key, value in {"mapping": tmp_path / name, **settings}.items()
        }
        return decode_rows("documents", record, decoder=build_decoder(load_settings(environment)))[0]["concepts"]

    return decode


def test_a_csv_mapping_is_applied(decode_concepts):
    table, record = "Topic;Concept;note\ncops;Police;x\nTea;;\n", {"concepts": ["COPS", "tea", "Other"]}
    assert decode_concepts("m.csv", table, record) == ["Police", "Tea", "Other"]
    assert decode_concepts("m.csv", table, record, keep_unmapped="false") == ["Police", "Tea"]
    assert decode_concepts("m.csv", table, record, fold_case="false") == ["COPS", "tea", "Other"]


def test_a_single_column_is_a_vocabulary(decode_concepts):
    assert decode_concepts("m.csv", "concept\nGreen tea\nPolice\n", {"text": "A green tea"}) == ["Green tea"]


@pytest.mark.parametrize("topic", ["gold", "Bullion", "glod", "http://example.org/gold"])
def test_each_skos_label_maps_to_the_preferred_label(decode_concepts, topic):
    assert decode_concepts("m.ttl", "\ufeff" + TURTLE, {"concepts": [topic]}) == ["Gold"]


def test_skos_labels_tag_text_in_one_language(decode_concepts):
    record = {"text": "Everything: Tee or coffee"}
    assert decode_concepts("m.ttl", TURTLE, record) == ["Tee"]
    assert decode_concepts("m.ttl", TURTLE, record, mapping_language="fr") == ["Tee", "Or"]


def create_vocabulary(labels_by_name):
    prefixes = TURTLE[: TURTLE.index(":all")]
    return prefixes + "".join(f":{name} skos:prefLabel {labels} .\n" for name, labels in labels_by_name.items())


def test_skos_concepts_with_equal_labels_stay_distinct(decode_concepts):
    vocabulary = create_vocabulary({"bird": '"Crane"@en; skos:altLabel "Grus"', "machine": '"crane"@en'})
    tags = ["http://example.org/bird", "http://example.org/machine", "grus"]
    assert decode_concepts("m.ttl", vocabulary, {"concepts": tags}) == ["Crane (bird)", "crane (machine)"]
    assert decode_concepts("m.ttl", vocabulary, {"concepts": ["Crane"]})[0] == "Crane"


def test_uris_that_differ_only_in_case_stay_distinct(decode_concepts):
    vocabulary = create_vocabulary({"aB": '"Tea"', "Ab": '"Coffee"'})
    assert decode_concepts("m.ttl", vocabulary, {"concepts": ["http://example.org/aB"]}) == ["Tea"]


@pytest.mark.parametrize(
    ("language", "expected"),
    [("en", ["tire", "Truck"]), ("en-GB", ["tyre", "Truck"]), ("en-AU", ["tire", "Truck"]), ("de", ["Reifen", "LKW"])],
)
def test_the_closest_language_names_a_skos_concept(decode_concepts, language, expected):
    vocabulary = create_vocabulary(
        {"a": '"tire"@en, "tyre"@en-GB, "pneumatic tire"@en-US, "Reifen"@de', "b": '"Truck"@en-US, "LKW"@de'}
    )
    record = {"concepts": ["http://example.org/a", "http://example.org/b"]}
    assert decode_concepts("m.ttl", vocabulary, record, mapping_language=language) == expected


def test_similar_concept_names_are_reported(decode_concepts, caplog):
    decode_concepts("m.csv", "topic,concept\na,Tea\nb,TEA\nc,Tea.\n", {"concepts": []})
    assert "'Tea' and 'Tea.' are two concepts" in caplog.text


def test_a_mapping_may_have_a_title(decode_concepts):
    mapping = "Concept\nExported;2026-03-01\n\nTopic;Concept\ncops;Police\n"
    assert decode_concepts("m.csv", mapping, {"concepts": ["cops"]}) == ["Police"]


@pytest.mark.parametrize("documents", ["concepts\nTea;Kenya\n", "text\nTea from Kenya\n"])
def test_replay_refuses_a_mapping_that_matches_nothing(write_file, monkeypatch, tmp_path, documents):
    monkeypatch.setenv("DRIFTWIRE_MAPPING", str(write_file("m.csv", "topic,concept\ncops,Police\n")))
    arguments = ("replay", "--documents", write_file("d.csv", documents), "--out", tmp_path / "results")
    assert "m.csv matches no tag or text of any document" in get_error_message(*arguments)
    write_file("d.csv", documents + "cops\n")
    assert get_json_output(*arguments)["records"] == 2


def test_rdf_xml_does_not_load_external_entities(decode_concepts, tmp_path):
    (tmp_path / "external.txt").write_text("leaked")
    assert decode_concepts("m.rdf", XML.format(external=(tmp_path / "external.txt").as_uri()), {"text": "bullion"}) == [
        "Gold"
    ]


@pytest.mark.parametrize(
    ("name", "mapping", "reason"),
    [
        ("m.csv", "cops,Police\nNYPD,Police\n", "has the header `topic,concept`"),
        ("m.csv", "topic,concept\n", "holds no concepts"),
        ("m.csv", "topic,concept\na," + "x" * 300, "over the limit of 256"),
        ("m.ttl", "not turtle", "cannot read the SKOS"),
        ("m.rdf", "<open>", "cannot read the SKOS"),
        ("m.jsonld", "{}", "save the vocabulary as Turtle"),
    ],
    ids=range(6),
)
def test_an_invalid_mapping_names_the_cause(decode_concepts, name, mapping, reason):
    with pytest.raises(DriftwireError, match=reason):
        decode_concepts(name, mapping, {"concepts": []})


def test_replay_parses_the_mapping_once_and_again_after_an_edit(tmp_path, monkeypatch):
    path, read_paths, read_rows = tmp_path / "mapping.csv", [], mapping_module.read_rows
    monkeypatch.setattr(
        mapping_module, "read_rows", lambda *arguments: read_paths.append(path) or read_rows(*arguments)
    )
    path.write_text("topic,concept\ncops,Police\n")
    driftwire.replay(documents=[{"concepts": ["cops", "Tea"]}], mapping=path)
    assert read_paths == [path]
    path.write_text("topic,concept\ncops,Guards\n")
    assert mapping_module.read_mapping(path, "en") == [("cops", "Guards")]
