"""The decoder's settings. Each field is a setting."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, NamedTuple

from msgspec import Meta, field

from driftwire.models.decoding.records import Name
from driftwire.models.options import Options

ScoreScale = Literal["auto", "probabilities", "logits", "margins", "class-ids"]
FieldPath = Annotated[str, Meta(min_length=1)]


class MultiLabelModels(NamedTuple):
    """The models whose `score_kind` setting is multi-label."""

    default: bool = False
    by_model: Mapping[str, bool] = {}

    @property
    def is_used(self) -> bool:
        return self.default or any(self.by_model.values())

    def includes(self, model: object) -> bool:
        return self.by_model.get(str(model), self.default)


class InputOptions(Options, frozen=True, kw_only=True):
    PER_MODEL: ClassVar[tuple[str, ...]] = ("fields", "score_scale", "score_layout", "inference_output")

    model: Name | None = None  # the default for records without a `model` field or header
    fields: dict[str, FieldPath | dict[Name, FieldPath]] = field(default_factory=dict)  # by field, or also by class
    score_scale: ScoreScale = "auto"  # of `scores`, and of bare arrays; by default, from each version's warm-up
    score_layout: Literal["auto", "sample", "batch"] = "auto"  # whether a flat array holds one sample or several
    inference_output: str | None = None  # the Open Inference output that holds the scores
    min_topic_score: Annotated[float, Meta(ge=0, le=1)] = 0.0  # TextRazor's topics with a lower score are dropped
    keep_unmapped: bool = True  # whether a topic that is not in the mapping is kept as a concept
    mapping_language: Annotated[str, Meta(min_length=2)] = "en"  # of the SKOS labels to use
    list_separator: Annotated[str, Meta(min_length=1)] | None = None  # inside a CSV cell; by default ; or |
