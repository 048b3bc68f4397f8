"""Every share, date and count in a finding equals the one recomputed from the raw documents."""

from random import Random

from msgspec.structs import replace

from benchmarks.concepts.audit import Audit
from driftwire.models.times import HOUR
from tests.models.concepts.streams import (
    START,
    build_batch,
    create_monitor,
    draw_tags,
    generate_news,
    make_step,
    select_opened,
)


def generate_eventful_batch(seed):
    """Return a stream with a gradual and a sudden change, stories, a rename, a shared cause and a bulk load."""
    random = Random(seed)
    stream = generate_news(16_000, seed=seed, retail_probability=lambda index: (index - 2000) / 12_000)
    for index, tags in enumerate(stream):
        if index % 40 == 0:
            tags[:] = ["Jaguar", *draw_tags(random, "space" if index < 3000 else "sport")]
        elif index % 10 == 1:
            story = [f"Trial {index // 2000}", "Defendant"] if index % 4000 > 3700 else draw_tags(random, "law")
            tags[:] = ["Courts", *story]
        tags[:] = ["Football" if tag == "sport 0" and index >= 5000 else tag for tag in tags]
        tags += ["Pandemic"] * (11_000 <= index < 14_000 and random.random() < 0.7)
    times = [START + index * HOUR for index in range(len(stream))]
    stream[7900:7900], times[7900:7900] = [["Courts", "Amazon", "Tracker"]] * 200, [times[7899]] * 200
    return build_batch(stream, times=times)


def test_every_statement_is_true():
    text = ""
    for batch in map(generate_eventful_batch, range(2)):
        findings = create_monitor().observe(batch).findings
        assert list(Audit(batch).find_errors(findings)) == []
        text += " ".join(finding.summary for finding in findings)
    for expected in ("gradually", "renamed", "was a passing story", "has lasted", "bulk loads", "has moved into"):
        assert expected in text


def test_the_audit_reports_a_wrong_share_a_wrong_date_and_a_wrong_resolution():
    batch = build_batch(generate_news(5000, retail_probability=make_step(3000)))
    opened, *_, resolved = create_monitor().observe(batch).findings
    gained = [gain | {"before": 0.01} for gain in opened.explanation["gained"]]
    for wrong_findings in (
        [replace(opened, explanation=opened.explanation | {"gained": gained})],
        [replace(opened, onset=START)],
        [opened, replace(resolved, summary=resolved.summary.replace("has lasted", "was a passing story"))],
    ):
        assert list(Audit(batch).find_errors(wrong_findings))


def test_a_change_is_not_dated_before_the_first_use_of_the_tag_that_it_names():
    stream = generate_news(4000)
    for index, tags in enumerate(stream[3000:], 3000):
        if "Amazon" in tags:
            tags[1:] = ["Kindle"] if index >= 3025 else [f"Gadget {index}"]
    [incident] = select_opened(create_monitor().observe(build_batch(stream)))
    assert "“Kindle” (100% of" in incident.summary
    assert incident.onset == START + next(index for index, tags in enumerate(stream) if "Kindle" in tags) * HOUR
