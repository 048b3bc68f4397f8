"""Generated streams with injected drift. No record marks a change, so the detectors must find it.

Every number here was chosen by hand.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from driftwire.agents.demo.texts import generate_text
from driftwire.models.batches import Stream
from driftwire.models.times import DAY, MINUTE, SECOND, format_time

type JsonObject = dict[str, Any]
type ScenarioRecord = tuple[Stream, JsonObject]

DESCRIPTION = """\
Four days of generated news and predictions. On the last two:
  - the sentiment model, used to product reviews, starts to get support chats. Its input, margins
    and accuracy all change, which should page once;
  - the tag Amazon stops meaning the rainforest and starts meaning the retailer;
  - the tag Tennis becomes four times as frequent but keeps its meaning, so it should raise nothing.
The spam-filter model stays healthy throughout."""

# Each step generates one document or one prediction.
_STEP_COUNT = 20_000
_DURATION = 4 * DAY
_ENDLESS_STEPS_PER_SECOND = 40

# The tags of each section of the newspaper, the most frequent first.
TAGS_BY_SECTION = {
    "nature": "Rainforests,Brazil,Deforestation,Wildlife,Climate,Rivers,Indigenous Peoples,Conservation,Drought",
    "retail": "E-commerce,Retail,Warehouses,Delivery,Antitrust,Earnings,Unions,Advertising,Prices",
    "sport": "Tennis,Wimbledon,Grand Slams,Rankings,Coaches,Injuries,Doubles,Prize Money,Umpires",
    "politics": "Elections,Parliament,Polls,Taxes,Budgets,Campaigns,Courts,Immigration,Mayors",
    "health": "Hospitals,Vaccines,Nurses,Clinical Trials,Nutrition,Insurance,Sleep,Ageing,Pharmacies",
    "culture": "Film,Music,Books,Festivals,Theatre,Museums,Awards,Television,Dance",
}
_TAG_LISTS_BY_SECTION = {section: tags.split(",") for section, tags in TAGS_BY_SECTION.items()}
_TAG_WEIGHTS = [1 / (rank + 2) for rank in range(len(_TAG_LISTS_BY_SECTION["nature"]))]  # Zipf-like
_SECTION_WEIGHTS = dict.fromkeys(TAGS_BY_SECTION, 1.0) | {"nature": 1.5, "retail": 1.5, "sport": 0.5}
_TOURNAMENT_SECTION_WEIGHTS = _SECTION_WEIGHTS | {"sport": 3.0}
_TAG_DRAW_COUNT_RANGE = (4, 7)
_AMAZON_TAG_PROBABILITY = 0.25  # within its section
_GENERAL_TAG_PROBABILITY = 0.3
_RARE_TAG_PROBABILITY = 0.01
_GENERAL_TAGS = ("Research", "Europe", "Technology", "Interviews", "Opinion", "History")
_RARE_TAGS = ("Beekeeping", "Chess", "Origami", "Lighthouses", "Volcanoes", "Typography", "Sailing", "Fossils")
_TITLE_TEMPLATES = ("{}: what it means for {}", "{} and {}, explained", "The week in {} and {}", "{}: a turn for {}")

_SENTIMENT_FRACTION = 0.6  # of predictions; the others are the spam filter's
_LABEL_PROBABILITY = 0.35
_LABEL_DELAY_STEPS = 200
_CHAT_PROBABILITY_BY_SEGMENT = {"web": 0.6, "mobile": 0.95, "email": 0.6}  # while support chats arrive
_SEGMENTS = tuple(_CHAT_PROBABILITY_BY_SEGMENT)
_MIN_WORD_COUNT = 3
_LOG_WORD_COUNT_STD = 0.4
_LOG_WORD_VARIANCE_STD = 0.25

# The spam filter's log-odds are a mixture of two Gaussians.
_SPAM_FRACTION = 0.3
_SPAM_MEAN_LOG_ODDS = 3.5
_HAM_MEAN_LOG_ODDS = -4
_LOG_ODDS_STD = 1.5


class _Genre(NamedTuple):
    """The distribution of the sentiment model's output on one kind of text."""

    name: str
    margin_signs: tuple[int, ...]  # drawn uniformly
    mean_absolute_margin: float
    mean_log_word_count: float
    mean_log_word_variance: float  # of each word's weight: higher for words that were rare in training
    calibration_slope: float  # the true log-odds of "positive" per unit of margin


_REVIEWS = _Genre(
    "product reviews",
    margin_signs=(-1, 1),
    mean_absolute_margin=2.4,
    mean_log_word_count=4.3,
    mean_log_word_variance=-5,
    calibration_slope=1.4,
)
_CHATS = _Genre(
    "support chats",
    margin_signs=(-1, -1, 1),
    mean_absolute_margin=0.7,
    mean_log_word_count=3.7,
    mean_log_word_variance=-4.4,
    calibration_slope=0.8,
)


class _ActiveChanges(NamedTuple):
    has_support_chats: bool
    amazon_is_retailer: bool
    has_tournament: bool


def generate_scenario(seed: int, end_time: int) -> Iterator[ScenarioRecord]:
    """Yield the records of `DESCRIPTION` in time order, up to the event time `end_time`."""

    def build_step(step_number: int) -> tuple[int, _ActiveChanges]:
        progress = step_number / _STEP_COUNT
        changes = _ActiveChanges(
            has_support_chats=progress > 0.7, amazon_is_retailer=progress > 0.64, has_tournament=progress > 0.58
        )
        return end_time - round(_DURATION * (1 - progress)), changes

    return _generate_records(Random(seed), f"{end_time:x}", map(build_step, range(1, _STEP_COUNT + 1)))


def generate_endless_scenario(seed: int, start_time: int) -> Iterator[ScenarioRecord]:
    """Yield records from `start_time` on. Each change turns on and off with its own period."""

    def build_step(elapsed: int) -> tuple[int, _ActiveChanges]:
        minutes = elapsed / MINUTE
        changes = _ActiveChanges(
            has_support_chats=minutes % 9 > 6, amazon_is_retailer=minutes % 14 > 7, has_tournament=minutes % 5 > 3
        )
        return start_time + elapsed, changes

    elapsed_times = count(0, SECOND // _ENDLESS_STEPS_PER_SECOND)
    return _generate_records(Random(seed), f"{start_time:x}", map(build_step, elapsed_times))


def _generate_records(
    random: Random, id_prefix: str, steps: Iterable[tuple[int, _ActiveChanges]]
) -> Iterator[ScenarioRecord]:
    """Alternate predictions and documents. A step, which is an event time and its changes, may also emit a label."""
    pending_labels: deque[tuple[int, JsonObject]] = deque()  # each after the index of the step that emits it
    for step_index, (event_time, changes) in enumerate(steps):
        record_id, timestamp = f"{id_prefix}-{step_index}", format_time(event_time)
        if pending_labels and pending_labels[0][0] <= step_index:
            _, label = pending_labels.popleft()
            yield "labels", label | {"timestamp": timestamp}
        common_fields = {"id": record_id, "timestamp": timestamp}
        if step_index % 2:
            yield "documents", common_fields | _generate_document(random, changes, step_index)
            continue
        if random.random() < _SENTIMENT_FRACTION:
            prediction, true_class = _generate_sentiment_prediction(random, changes)
        else:
            prediction, true_class = _generate_spam_prediction(random)
        yield "predictions", common_fields | prediction
        if random.random() < _LABEL_PROBABILITY:
            label = {"id": record_id, "model": prediction["model"], "label": true_class}
            pending_labels.append((step_index + _LABEL_DELAY_STEPS, label))


def _generate_document(random: Random, changes: _ActiveChanges, step_index: int) -> JsonObject:
    section_weights = _TOURNAMENT_SECTION_WEIGHTS if changes.has_tournament else _SECTION_WEIGHTS
    [section] = random.choices(list(section_weights), list(section_weights.values()))
    drawn_tags = random.choices(_TAG_LISTS_BY_SECTION[section], _TAG_WEIGHTS, k=random.randint(*_TAG_DRAW_COUNT_RANGE))
    tags = list(dict.fromkeys(drawn_tags))
    amazon_section = "retail" if changes.amazon_is_retailer else "nature"
    if section == amazon_section and random.random() < _AMAZON_TAG_PROBABILITY:
        tags.insert(0, "Amazon")
    # Sport has no general tags, or the tournament would change their context.
    if section != "sport" and random.random() < _GENERAL_TAG_PROBABILITY:
        tags.append(random.choice(_GENERAL_TAGS))
    if random.random() < _RARE_TAG_PROBABILITY:
        tags.append(random.choice(_RARE_TAGS))
    title = random.choice(_TITLE_TEMPLATES).format(*tags, section)
    return {"corpus": "news", "concepts": tags, "title": title, "url": f"https://news.example/{step_index}"}


def _generate_sentiment_prediction(random: Random, changes: _ActiveChanges) -> tuple[JsonObject, str]:
    """Return a linear model's output, and the true class."""
    segment = random.choice(_SEGMENTS)
    is_chat = changes.has_support_chats and random.random() < _CHAT_PROBABILITY_BY_SEGMENT[segment]
    genre = _CHATS if is_chat else _REVIEWS
    margin = random.choice(genre.margin_signs) * abs(random.gauss(genre.mean_absolute_margin, 1))
    word_count = max(_MIN_WORD_COUNT, round(random.lognormvariate(genre.mean_log_word_count, _LOG_WORD_COUNT_STD)))
    variance = word_count * random.lognormvariate(genre.mean_log_word_variance, _LOG_WORD_VARIANCE_STD)
    prediction: JsonObject = {
        "model": "sentiment",
        "version": "3",
        "margin": round(margin, 3),
        "predicted": "positive" if margin > 0 else "negative",
        "variance": round(variance, 4),
        "squared_norm": word_count,
        "segment": segment,
        "genre": genre.name,
    }
    is_positive = random.random() < _to_probability(genre.calibration_slope * margin)
    # A separate generator, so that editing the texts changes no other field.
    prediction["text"] = generate_text(Random(variance), is_chat=is_chat, is_positive=is_positive)
    return prediction, "positive" if is_positive else "negative"


def _generate_spam_prediction(random: Random) -> tuple[JsonObject, str]:
    """Return a calibrated model's output, and the true class."""
    mean_log_odds = _SPAM_MEAN_LOG_ODDS if random.random() < _SPAM_FRACTION else _HAM_MEAN_LOG_ODDS
    spam_probability = _to_probability(random.gauss(mean_log_odds, _LOG_ODDS_STD))
    prediction = {
        "model": "spam-filter",
        "version": "1",
        "probabilities": {"spam": round(spam_probability, 5), "ham": round(1 - spam_probability, 5)},
        "segment": random.choice(_SEGMENTS),
    }
    return prediction, "spam" if random.random() < spam_probability else "ham"


def _to_probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
