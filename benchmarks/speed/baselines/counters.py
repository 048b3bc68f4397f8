"""The 2017 paper's three scores between consecutive flexible bins, computed from a dictionary of counters."""

import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.speed.baselines.common import DOCUMENTS_PER_BIN, decode_document


def compute_cosine(before, after):
    dot_product = sum(before[concept] * after[concept] for concept in before.keys() & after.keys())
    return dot_product / (math.hypot(*before.values()) * math.hypot(*after.values()) or 1)


def compute_tf_idf(counts, document_frequency, document_count):
    return {
        concept: count * (math.log(document_count / document_frequency[concept]) + 1)
        for concept, count in counts.items()
    }


def compute_kl_divergence(before, after):
    """Return KL(after || before), with add-one smoothing."""
    support = before.keys() | after.keys()
    before_total = before.total() + len(support)
    after_total = after.total() + len(support)
    probabilities = (
        ((after.get(concept, 0) + 1) / after_total, (before.get(concept, 0) + 1) / before_total) for concept in support
    )
    return sum(p * math.log(p / q) for p, q in probabilities)


def score_bins(lines):
    """Yield (concept, tf-idf cosine, cosine, KL divergence) for each complete bin after a concept's first."""
    document_frequency = Counter()
    current_bins = defaultdict(Counter)
    previous_bins = {}
    for document_count, line in enumerate(lines, 1):
        concepts = set(decode_document(line).concepts)
        document_frequency.update(concepts)
        for concept in concepts:
            current_bins[concept].update(concepts)
            if document_frequency[concept] % DOCUMENTS_PER_BIN == 0:
                after = current_bins.pop(concept)
                del after[concept]
                if before := previous_bins.get(concept):
                    tf_idf_cosine = compute_cosine(
                        compute_tf_idf(before, document_frequency, document_count),
                        compute_tf_idf(after, document_frequency, document_count),
                    )
                    yield concept, tf_idf_cosine, compute_cosine(before, after), compute_kl_divergence(before, after)
                previous_bins[concept] = after


with Path(sys.argv[1]).open("rb") as file:
    print(len(list(score_bins(file))), "bins scored")
