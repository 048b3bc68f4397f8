"""The paper's truecasing experiment: the F1 that a tagger loses on upper-cased text, and how much is recovered."""

from collections.abc import Mapping

from msgspec import Struct, field

from driftwire.models.classifiers.options import Training
from driftwire.models.classifiers.tagger import EntityScore, Tagger, validate_tagged_sentences
from driftwire.models.classifiers.tokens import Sentences
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.classifiers.validation import create_argument_error, validate_string_lists
from driftwire.models.errors import DriftwireError

ALL_DOMAINS = "(all)"


class Recovery(Struct, frozen=True):
    """Entity F1 on versions of the same sentences. The encoded field names are keys of `results.json`."""

    original_f1: float = field(name="clean")
    upper_case_f1: float = field(name="upper")
    truecased_f1: float = field(name="fixed")  # the truecaser has only the tagger's training sentences
    background_f1: float | None = field(name="fixed_with_background")  # it also has the background text
    # The fraction of the lost F1 that each truecaser recovers; None if none was lost.
    recovered_fraction: float | None = field(name="regained")
    background_recovered_fraction: float | None = field(name="regained_with_background")


def recoveries(
    domains: Mapping[str, tuple[Sentences, Sentences]], background: Sentences = (), seed: int = 0
) -> dict[str, Recovery]:
    """Train one tagger on the first two thirds of every domain's (sentences, tags), and test it on the rest.

    A random split would leak each document's names into the test set. The pooled result is under `ALL_DOMAINS`.
    """
    training = Training(seed=seed)
    background = validate_string_lists("background", background)
    if not isinstance(domains, Mapping) or not domains:
        raise create_argument_error("domains", "a non-empty dictionary of (sentences, tags) pairs", domains)
    training_sentences, training_tags, test_sets = [], [], {}
    for name, domain in domains.items():
        sentences, tags = _validate_domain(name, domain)
        split_index = 2 * len(sentences) // 3
        training_sentences += sentences[:split_index]
        training_tags += tags[:split_index]
        test_sets[name] = sentences[split_index:], tags[split_index:]

    tagger = Tagger.train(training_sentences, training_tags, training)
    truecasers = [Truecaser.train(training_sentences, (), training)]
    if background:
        truecasers.append(Truecaser.train(training_sentences, background, training))

    pooled_scores = [EntityScore() for _ in range(2 + len(truecasers))]
    results = {}
    for name, (sentences, tags) in test_sets.items():
        upper_cased = [[token.upper() for token in sentence] for sentence in sentences]
        versions = [sentences, upper_cased, *(truecaser.restore(upper_cased) for truecaser in truecasers)]
        f1_scores = []
        for version, pooled_score in zip(versions, pooled_scores, strict=True):
            predicted_tags = tagger.tag(version)
            pooled_score.add(tags, predicted_tags)
            f1_scores.append(EntityScore().add(tags, predicted_tags).f1)
        results[name] = _build_recovery(*f1_scores)
    return results | {ALL_DOMAINS: _build_recovery(*(score.f1 for score in pooled_scores))}


def _validate_domain(name: str, domain: object) -> tuple[list[list[str]], list[list[str]]]:
    if not isinstance(domain, tuple | list) or len(domain) != 2:
        raise create_argument_error(f"domains[{name!r}]", "a (sentences, tags) pair", domain)
    try:
        return validate_tagged_sentences(*domain)
    except DriftwireError as error:
        raise DriftwireError(f"domains[{name!r}]: {error}") from None


def _build_recovery(
    original_f1: float, upper_case_f1: float, truecased_f1: float, background_f1: float | None = None
) -> Recovery:
    def compute_recovered_fraction(f1: float | None) -> float | None:
        if f1 is None or original_f1 <= upper_case_f1:
            return None
        return (f1 - upper_case_f1) / (original_f1 - upper_case_f1)

    return Recovery(
        original_f1,
        upper_case_f1,
        truecased_f1,
        background_f1,
        compute_recovered_fraction(truecased_f1),
        compute_recovered_fraction(background_f1),
    )
