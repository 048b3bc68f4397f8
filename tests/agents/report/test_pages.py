"""The report and the page of `explain`, in Chromium."""

import html
from pathlib import Path

import pytest

from driftwire.agents.report.page import MAX_CARDS, MAX_INCIDENTS
from driftwire.agents.report.views.statuses import MAX_STATUS_ROWS
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from tests.agents.command_line import get_json_output, get_output, replay_records
from tests.agents.report.factories import (
    get_day,
    insert_rows,
    make_concept,
    make_concept_windows,
    make_incident,
    make_margin_windows,
    make_model,
)

PHONE_WIDTH = 360
SIGNAL_TITLES = ["Confidence", "Spread", "Novelty", "Length", "Variance"]


def write_report_page():
    get_output("report")
    return Path("report.html")


@pytest.mark.parametrize("width", [1280, PHONE_WIDTH])
def test_each_incident_of_the_demo_has_a_summary_and_a_chart_in_the_first_section(demo_directory, open_page, width):
    page = open_page(demo_directory / "report.html", width)

    assert page.locator("section").first.get_attribute("id") == "incidents"
    for subject in ("Amazon", "sentiment"):
        for incident in get_json_output("explain", subject, "--database", demo_directory)["incidents"]:
            card = page.locator(f'[id="{incident["id"]}"]')
            assert card.locator(".summary").inner_text() == incident["summary"]
            assert card.locator("figure path").first.bounding_box()["width"] > 50
    assert {"E-commerce", "Rainforests"} <= set(page.locator("#incidents .legend li").all_inner_texts())
    assert page.locator("#concepts td").first.inner_text().startswith("Amazon")
    assert "spam-filter" in page.locator("#models").inner_text()


@pytest.mark.parametrize(
    ("subject", "expected_titles"),
    [
        ("Amazon", ["Neighbours", "Evidence", "Fit", "Cosine", "Divergence", "Volume"]),
        ("sentiment", ["Size", "Evidence", "Accuracy", "A-distance", "Predicted", *SIGNAL_TITLES, "Volume", "Shares"]),
    ],
)
def test_explain_draws_every_score(demo_directory, open_page, subject, expected_titles):
    get_output("explain", subject, "--database", demo_directory, "--out", "page.html")
    page = open_page(Path("page.html"), PHONE_WIDTH)
    captions = page.locator("#history figcaption").all_inner_texts()
    assert [caption.split()[0].rstrip(",") for caption in captions][: len(expected_titles)] == expected_titles


def test_the_streamgraph_has_every_concept_that_is_in_the_top_five_of_any_bin(engine, open_page):
    steady = {f"steady {rank}": 40 - rank for rank in range(4)} | {"always sixth": 9}
    insert_rows(engine, CONCEPTS, [make_concept("Police")])
    insert_rows(
        engine,
        CONCEPT_WINDOWS,
        make_concept_windows("Police", [steady | {f"once {index}": 10} for index in range(300)]),
    )

    get_output("explain", "Police")

    layer_names = open_page(Path("explain-police.html")).locator("#history .streamgraph path").all_text_contents()
    assert set(layer_names) == {f"steady {rank}" for rank in range(4)} | {f"once {index}" for index in range(300)}


def test_a_layer_covers_its_windows_and_its_thickness_is_proportional_to_its_share(engine, open_page):
    windows = make_concept_windows("Jaguar", [{"Wildlife": 40}] * 5 + [{"Cars": 20}] * 5)
    insert_rows(engine, CONCEPT_WINDOWS, windows)
    insert_rows(engine, INCIDENTS, [make_incident("concept", "Jaguar", onset=get_day(5))])

    page = open_page(write_report_page())

    widths = {
        path.text_content(): path.evaluate("path => path.getBBox().width") for path in page.locator("path.area").all()
    }
    assert widths == {"Wildlife": 600, "Cars": 600}
    measure_thickness = (
        "(path, x) => [...Array(1000).keys()].filter(y => path.isPointInFill(new DOMPoint(x, y))).length"
    )
    thickness = [path.evaluate(measure_thickness, x) for path in page.locator("path.area").all() for x in (200, 800)]
    assert thickness == pytest.approx([960, 0, 0, 480], abs=2)
    assert page.locator(".marker").get_attribute("style") == "left:50.0%"


@pytest.mark.parametrize("onset", [30, 4096, 8500])
def test_the_chart_of_an_incident_in_a_long_history_is_centred_on_its_onset(engine, onset):
    insert_rows(engine, MARGIN_WINDOWS, make_margin_windows("old", [1] * 9000))
    insert_rows(engine, INCIDENTS, [make_incident("margin", "old", onset=get_day(onset + 0.5))])
    page = write_report_page().read_text()
    assert all(f">{get_day(edge).day} {get_day(edge):%b}<" in page for edge in (onset - 24, onset + 24))


def test_eight_records_are_shown_as_warming_up_with_how_many_more_are_needed(tmp_path, open_page):
    identities = [{"id": index, "timestamp": 1_780_000_000 + index} for index in range(8)]
    records = [("documents", identity | {"concepts": ["Police", f"Town {identity['id']}"]}) for identity in identities]
    records += [("predictions", identity | {"model": "sentiment", "margin": identity["id"]}) for identity in identities]
    results = replay_records(tmp_path, records)

    page = open_page(results / "report.html")

    assert page.locator("h1").inner_text() == "Still warming up"
    for name, noun in (("Police", "documents"), ("sentiment", "predictions")):
        needed_count = get_json_output("explain", name, "--database", results)["status"]["needed"]
        assert needed_count > 0
        assert f"needs {needed_count:,} more {noun}" in page.locator("#warming li", has_text=name).inner_text()
        assert f"needs {needed_count:,} more {noun}" in get_output("explain", name, "--database", results)


def test_a_large_database_gives_a_small_page_that_states_what_it_omits(engine, open_page):
    insert_rows(
        engine,
        CONCEPTS,
        [make_concept(f"c{index}", change=index / 1e4, needed=7 * (index >= 9000)) for index in range(70_000)],
    )
    insert_rows(engine, MODELS, [make_model(f"m{index}", records=9000 - index) for index in range(5000)])
    resolved = [
        make_incident("concept", f"c{index}", resolved=get_day(9), severity="critical", opened=get_day(8))
        for index in range(3000)
    ]
    insert_rows(engine, INCIDENTS, [*resolved, make_incident("margin", "m4999", severity="info")])

    path = write_report_page()

    assert path.stat().st_size < 500_000
    page = open_page(path, PHONE_WIDTH)
    assert page.locator("h1").inner_text() == "1 open incident"
    assert page.locator(".incident").count() == MAX_CARDS
    assert page.locator(".incident h3").first.inner_text() == "m4999"
    assert page.locator("#models td").first.inner_text().startswith("m4999")
    assert page.locator("#concepts td").first.inner_text() == "c8999"
    omitted_counts = [int(note.split()[2].replace(",", "")) for note in page.locator(".omitted").all_inner_texts()]
    assert omitted_counts == [
        3001 - MAX_INCIDENTS,
        5000 - MAX_STATUS_ROWS,
        9000 - MAX_STATUS_ROWS,
        61_000 - MAX_STATUS_ROWS,
    ]


def test_the_charts_show_what_opened_each_incident(engine, open_page):
    classes = {f"common {rank}": 19 for rank in range(10)} | {"rare": 10}
    for name in ("longer", "mixed", "silent"):
        insert_rows(engine, MODELS, [make_model(name, version="")])
        insert_rows(engine, MARGIN_WINDOWS, make_margin_windows(name, [2.0] * 4, length=80.0, classes=classes))
    insert_rows(engine, MODELS, [make_model("silent", version="2")])
    insert_rows(engine, CONCEPTS, [make_concept("Chess")])
    insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows("Chess", [{"Go": 9}] * 9, evidence=1.0, threshold=8.0))
    incidents = [
        make_incident("margin", "longer", explanation={"signals": [{"name": "length", "before": 80, "after": 99}]}),
        make_incident("margin", "mixed", explanation={"classes": {"after": {"rare": 0.05}}, "moved_class": "rare"}),
        make_incident("feed", "silent", model="silent"),
        make_incident("concept", "Chess", explanation={"detector": "rare", "evidence": 12, "threshold": 8}),
    ]
    insert_rows(engine, INCIDENTS, incidents)

    page = open_page(write_report_page())

    assert page.locator("#margin-longer figcaption").inner_text() == "Length No window has filled since the onset."
    assert "rare" in page.locator("#margin-mixed .legend li").all_inner_texts()
    assert page.locator("#models a[href='#feed-silent']").count() == 2
    get_output("explain", "Chess", "--out", "page.html")
    page = open_page(Path("page.html"))
    decision, threshold = (page.locator(f"#history path.{name}").bounding_box() for name in ("points", "dashed"))
    assert decision["y"] + decision["height"] < threshold["y"]


def test_every_kind_of_incident_has_a_chart_even_without_windows_or_evidence(engine, open_page):
    null_evidence = dict.fromkeys(["signals", "classes", "segment", "estimated_accuracy", "gained", "examples"])
    kinds = ("margin", "accuracy", "concept", "corpus", "feed")
    rows = [make_incident(kind, kind, explanation=null_evidence, onset=get_day(6)) for kind in kinds]
    insert_rows(engine, INCIDENTS, [*rows, make_incident("concept", "Soccer", cause="corpus-corpus")])

    page = open_page(write_report_page(), PHONE_WIDTH)

    assert page.locator(".incident figure").count() == 6
    assert "Soccer" in page.locator("#corpus-corpus figure").inner_text()
    subjects = page.locator(".incident h3").all_inner_texts()
    assert (subjects[0], subjects[-1]) == ("corpus", "Soccer")


@pytest.mark.parametrize("medians", [[0, 0, 0], [1.5], [1e50, 1e-50], [1e50, 1e50]])
def test_flat_and_extreme_scores_are_drawn(engine, open_page, medians):
    insert_rows(engine, MODELS, [make_model("odd")])
    insert_rows(engine, MARGIN_WINDOWS, make_margin_windows("odd", medians, evidence=float("inf"), threshold=5))
    get_output("explain", "odd")
    assert open_page(Path("explain-odd.html"), PHONE_WIDTH).locator(".primary-chart path").count() == 2


def test_an_empty_database_is_not_reported_as_free_of_drift(engine, open_page):
    assert open_page(write_report_page()).locator("h1").inner_text() == "No records yet"


@pytest.mark.parametrize("text", ["</script><b>x</b>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }}", "W" * 256])
def test_input_text_is_escaped(engine, open_page, text):
    changes = [{"concept": text, "before": 0.1, "after": 0.5}]
    links = [
        "javascript:alert(1)",
        " JavaScript:alert(1)//https://",
        "data:text/html,x",
        f"https://news.example/{text}",
    ]
    examples = [{"id": text, "title": text, "url": link} for link in links]
    concept_evidence = {"gained": changes, "lost": changes, "successor": text, "examples": examples}
    classes = {"before": {text: 0.5}, "after": {text: 1}}
    model_evidence = {
        "classes": classes,
        "genre": text,
        "segment": text,
        "signals": [{"name": text}],
        "examples": [text],
    }
    text_fields = {"summary": text, "acknowledged_by": text, "resolution": text, "resolved": get_day(8)}
    insert_rows(engine, CONCEPTS, [make_concept(text, spellings=[text])])
    insert_rows(engine, MODELS, [make_model(text, version=text, needed=5)])
    insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows(text, [{text: 30}] * 9))
    insert_rows(engine, INCIDENTS, [make_incident("concept", text, explanation=concept_evidence, **text_fields)])
    insert_rows(
        engine, INCIDENTS, [make_incident("margin", text, explanation=model_evidence, version=text, **text_fields)]
    )
    get_output("explain", text, "--corpus", "default", "--out", "page.html")

    for path in (write_report_page(), Path("page.html")):
        page = open_page(path, PHONE_WIDTH)
        assert set(page.locator("h3, .summary, .streamgraph li, .streamgraph title").all_text_contents()) == {text}
        assert page.locator("script, img, b:text-is('x')").count() == 0
        assert page.locator("a:not([href^='#'])").evaluate_all("links => links.map(link => link.protocol)") == [
            "https:"
        ]


def test_fragment_links_work_in_the_srcdoc_of_an_iframe(demo_directory, open_page):
    report = (demo_directory / "report.html").read_text().replace("<head>", '<head><base href="about:srcdoc">', 1)
    Path("notebook.html").write_text(f'<meta charset="utf-8"><iframe srcdoc="{html.escape(report)}" width="900">')
    page = open_page(Path("notebook.html"))
    frame = page.main_frame.child_frames[0]

    frame.locator("nav a", has_text="Concepts").click()

    assert frame.locator(":target").get_attribute("id") == "concepts"
    assert frame.evaluate("window.scrollY") > 0
    urls = frame.locator("[href]").evaluate_all("elements => elements.map(element => element.getAttribute('href'))")
    assert all(url.startswith(("#", "about:srcdoc", "data:", "https://")) for url in urls)
