"""Builds the decoder and each monitor's pipeline from the settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from driftwire.agents.files.mapping import read_mapping
from driftwire.agents.registry import get_cause_spec
from driftwire.agents.settings import Settings
from driftwire.agents.sources import Source, decode_source
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import MultiLabelModels
from driftwire.models.decoding.taxonomy import Taxonomy
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.monitor import MonitorConfig, MonitorSpec
from driftwire.models.stream.linked_monitor import LinkedMonitor
from driftwire.models.stream.pipeline import Pipeline


def build_decoder(settings: Settings) -> Decoder:
    taxonomy = None
    if settings.service.mapping is not None:
        pairs = read_mapping(settings.service.mapping, settings.input.mapping_language)
        fold_case = settings.get_config(CONCEPT_MONITOR).options.fold_case
        taxonomy = Taxonomy(pairs, fold_case=fold_case, keep_unmapped=settings.input.keep_unmapped)
    margin_config = settings.get_config(MARGIN_MONITOR)
    classes_by_model = {model: options.classes for model, options in margin_config.overrides.items()}
    multi_label_models = MultiLabelModels(
        margin_config.options.score_kind == "multi-label",
        {model: options.score_kind == "multi-label" for model, options in margin_config.overrides.items()},
    )
    classes = margin_config.options.classes
    return Decoder(settings.input, classes, classes_by_model, taxonomy, multi_label_models, settings.input_overrides)


def create_pipeline_factory(
    spec: MonitorSpec[Any], settings: Settings, reference: Source | pa.RecordBatch | None = None
) -> Callable[..., Pipeline]:
    """The reference is read once, however many shards the factory serves. The factory takes the shard's keys."""
    reference_batch = read_reference(settings, reference) if "predictions" in spec.streams else None
    config = replace(settings.get_config(spec), reference=reference_batch)
    if cause_spec := get_cause_spec(spec):
        spec = _link_specs(spec, cause_spec, replace(settings.get_config(cause_spec), reference=reference_batch))
    if "documents" in spec.streams:
        config = replace(config, mapping=read_document_mappings(settings))
    return partial(Pipeline, spec, config, settings.service.grafana_url)


def read_document_mappings(settings: Settings) -> list[tuple[str, str]]:
    """Return the pairs of every documents topic's mapping. An empty pair stands for `keep_unmapped = false`."""
    mappings = dict.fromkeys(
        (each.service.mapping, each.input.mapping_language, each.input.keep_unmapped)
        for each in map(settings.get_topic_settings, settings.kafka.input_topics["documents"])
    )
    pairs = []
    for path, language, keep_unmapped in mappings:
        if path is not None:
            pairs += read_mapping(path, language) + ([] if keep_unmapped else [("", "")])
    return pairs


def _link_specs(
    spec: MonitorSpec[Any], cause_spec: MonitorSpec[Any], cause_config: MonitorConfig[Any]
) -> MonitorSpec[Any]:
    def create_monitor(config: MonitorConfig[Any]) -> LinkedMonitor:
        return LinkedMonitor(spec.create_monitor(config), cause_spec.create_monitor(cause_config))

    return replace(spec, create_monitor=create_monitor)


def read_reference(settings: Settings, source: Source | pa.RecordBatch | None = None) -> pa.RecordBatch | None:
    """Read `source` or, without one, the file that the `reference` setting names. A batch is already decoded."""
    source = settings.service.reference if source is None else source
    if source is None or isinstance(source, pa.RecordBatch):
        return source
    batches = []
    for chunk in decode_source(source, "predictions", build_decoder(settings), get_current_time()):
        for dead_letter in chunk.rejected:
            raise DriftwireError(f"the reference is wrong at {dead_letter.origin}: {dead_letter.reason}")
        batches.append(chunk.decoded.batch)
    if not any(len(batch) for batch in batches):
        raise DriftwireError("the reference holds no predictions")
    return sort_by_time(concat_batches(batches))
