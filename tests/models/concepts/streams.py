"""Generated streams of tagged documents, and helpers that run the concept monitor on them."""

from collections import Counter
from functools import cache
from random import Random

import pyarrow as pa

from driftwire.models.batches import DOCUMENTS
from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.rows import ConceptWindow
from driftwire.models.monitor import MonitorResults
from driftwire.models.times import HOUR, YEAR

START = 50 * YEAR
TOPICS = ("nature", "retail", "sport", "music", "law", "food", "space", "health")
MIXED_DOCUMENT_COUNT = 13_000


def draw_tags(random, topic, count=3):
    """Return up to `count` of a topic's twelve tags, of which the first are the most frequent."""
    return list(dict.fromkeys(f"{topic} {rank}" for rank in random.choices(range(12), range(14, 2, -1), k=count)))


def generate_news(count, *, seed=0, retail_probability=lambda index: 0.0):
    """Return each document's tags. One in five is tagged Amazon, with retail tags or else with nature tags."""
    random = Random(seed)
    stream = []
    for index in range(count):
        if random.random() < 0.2:
            topic = "retail" if random.random() < retail_probability(index) else "nature"
            stream.append(["Amazon", *draw_tags(random, topic)])
        else:
            stream.append(draw_tags(random, random.choices(TOPICS)[0], 4))
    return stream


def make_step(start_index, probability=1):
    """Return a `retail_probability` that is zero before `start_index`."""
    return lambda index: probability * (index >= start_index)


@cache
def generate_mixed_batch():
    """Return a stream with every kind of change, a bulk load, duplicates, late documents and tags that retire."""
    random, indices = Random(5), range(MIXED_DOCUMENT_COUNT)
    stream = generate_news(MIXED_DOCUMENT_COUNT, retail_probability=make_step(3000))
    for index, tags in enumerate(stream):
        tags[:] = ["Football" if tag == "sport 0" and index >= 5000 else tag for tag in tags]
        tags += ["Pandemic"] * (index >= 9000 and random.random() < 0.7)
        tags += [random.choice((str.upper, str.lower))(f"story {index // 100}")] * (random.random() < 0.1)
    times = [START + (index - 3 * (index % 501 == 0)) * HOUR for index in indices]
    stream[7000:7300], times[7000:7300] = [["law 0", "Tracker"]] * 300, [times[6999]] * 300
    return build_batch(stream, times=times, ids=[str(index - 9 * (index % 97 == 96)) for index in indices])


def build_batch(stream, *, times=None, ids=None, corpus="news"):
    count = len(stream)
    columns = {
        "time": times or [START + index * HOUR for index in range(count)],
        "id": ids or [str(index) for index in range(count)],
        "corpus": [corpus] * count if isinstance(corpus, str) else corpus,
        "concepts": stream,
        "title": [f"Title {index}" for index in range(count)],
        "url": [f"https://news.example/{index}" for index in range(count)],
    }
    return pa.RecordBatch.from_pydict(columns | {"source_key": [None] * count}, DOCUMENTS)


def create_monitor(**options):
    return ConceptMonitor(ConceptOptions(**options))


def run_monitor(stream, *, times=None, **options):
    return create_monitor(**options).observe(build_batch(stream, times=times))


def select_opened(results, kind="concept"):
    return [finding for finding in results.findings if finding.change == "opened" and finding.subject.kind == kind]


def select_paging(results):
    """Return the finding with which each incident first paged."""
    paging, is_paging = [], {}
    for finding in results.findings:
        if finding.severity != "info" and (finding.change == "opened" or not is_paging[finding.subject]):
            paging.append(finding)
        is_paging[finding.subject] = finding.severity != "info"
    return paging


def select_windows(results):
    return [row for row in results.rows if isinstance(row, ConceptWindow)]


def merge_results(parts):
    return MonitorResults(
        [finding for part in parts for finding in part.findings],
        [window for part in parts for window in part.rows],
        sum((part.counts for part in parts), Counter()),
    )


def drain_statuses_by_concept(monitor):
    return {status.concept: status for status in monitor.drain_statuses()}
