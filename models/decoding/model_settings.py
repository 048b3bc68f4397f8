"""The settings with which each model's records are decoded."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from driftwire.models.decoding.adapters.field_mapping import flatten_field_mapping
from driftwire.models.decoding.names import normalize_name
from driftwire.models.decoding.options import InputOptions, MultiLabelModels, ScoreScale
from driftwire.models.decoding.records import to_text


class ModelSettings(NamedTuple):
    options: InputOptions
    field_mapping: dict[str, str]
    classes: Sequence[str]
    is_multi_label: bool

    def get_scale(self, field_name: str) -> ScoreScale:
        """`field_name` is one of SCORE_FIELDS. Only `scores` takes its scale from the `score_scale` setting."""
        if field_name == "scores":
            return self.options.score_scale
        return "logits" if field_name == "logits" else "probabilities"


class SettingsByModel:
    """`option_overrides` holds, by model, values for some of `InputOptions.PER_MODEL`. `fields` are merged."""

    def __init__(
        self,
        options: InputOptions,
        option_overrides: Mapping[str, Mapping[str, Any]],
        classes: Sequence[str],
        classes_by_model: Mapping[str, Sequence[str]],
        multi_label_models: MultiLabelModels,
    ) -> None:
        field_mapping = flatten_field_mapping(options.fields)
        self.default = ModelSettings(options, field_mapping, classes, multi_label_models.default)
        self.overrides: dict[str, ModelSettings] = {}
        for model in sorted({*option_overrides, *classes_by_model, *multi_label_models.by_model}):
            model_options = replace(options, **option_overrides.get(model, {}))
            self.overrides[normalize_name(model)] = ModelSettings(
                model_options,
                field_mapping | flatten_field_mapping(model_options.fields),
                classes_by_model.get(model, classes),
                multi_label_models.includes(model),
            )

    def get(self, model: Any) -> ModelSettings:
        if not self.overrides:
            return self.default
        return self.overrides.get(normalize_name(to_text(model)), self.default)

    def get_classes(self, model: object) -> Sequence[str]:
        return self.get(model).classes
