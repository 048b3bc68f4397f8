"""The forms that a prediction's payload takes. Each function returns JSON object members, as an Arrow string array."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tests.models.inputs.streams import draw_topics, generate_embeddings, generate_texts

# The parameters of the distributions are chosen by hand.
MIN_ABSOLUTE_MARGIN = 0.1
MARGIN_GAMMA_SHAPE = 4
MARGIN_GAMMA_SCALE = 0.5
EMBEDDING_DIMENSIONS = 384


def concatenate_strings(*parts):
    """Concatenate string constants and arrays element-wise."""
    columns = (part if isinstance(part, str) else pc.cast(part, pa.string()) for part in parts)
    return pc.binary_join_element_wise(*columns, "")


def draw_margins(rng, count):
    magnitudes = MIN_ABSOLUTE_MARGIN + rng.gamma(MARGIN_GAMMA_SHAPE, MARGIN_GAMMA_SCALE, count)
    return (rng.choice((-1, 1), count) * magnitudes).round(6)


def format_margins(rng, count):
    return concatenate_strings('"margin":', draw_margins(rng, count))


def format_probabilities(rng, count):
    positive = _draw_probabilities(rng, count)
    return concatenate_strings('"probabilities":{"negative":', 1 - positive, ',"positive":', positive, "}")


def format_hugging_face_output(rng, count):
    """As `pipeline("text-classification", top_k=None)` returns it: the top class first."""
    positive = _draw_probabilities(rng, count)
    top_score = np.maximum(positive, 1 - positive)
    labels = pa.array(["NEGATIVE", "POSITIVE"])
    top_label, other_label = (labels.take(mask.astype(int)) for mask in (positive > 0.5, positive <= 0.5))
    first = concatenate_strings('{"label":"', top_label, '","score":', top_score, "}")
    second = concatenate_strings('{"label":"', other_label, '","score":', 1 - top_score, "}")
    return concatenate_strings('"scores":[', first, ",", second, "]")


def format_texts(rng, count):
    """Each text has 7 to 14 words."""
    return concatenate_strings('"text":"', pa.array(generate_texts(rng, draw_topics(rng, count))), '"')


def format_embeddings(rng, count):
    embeddings = generate_embeddings(rng, draw_topics(rng, count), EMBEDDING_DIMENSIONS)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return concatenate_strings('"embedding":', pa.array([msgspec.json.encode(row.tolist()) for row in embeddings]))


def _draw_probabilities(rng, count):
    return 1 / (1 + np.exp(-draw_margins(rng, count)))


FORMATTERS = {
    "margin": format_margins,
    "probabilities": format_probabilities,
    "hugging-face": format_hugging_face_output,
    "text": format_texts,
    "embedding": format_embeddings,
}
