"""Reads the input of `evaluate margins`: a directory for each task, with a labelled file for each domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from driftwire.agents.classifiers.example_reader import CLASSIFIER_FIELDS, TOKEN_FIELDS, ExampleReader, get_file_stem
from driftwire.agents.classifiers.examples import (
    Example,
    check_label_spellings,
    get_labels,
    get_tags,
    to_classifier_inputs,
    to_sentences,
)
from driftwire.agents.files.rows import read_rows
from driftwire.agents.files.source import CSV_SUFFIXES, PARQUET_SUFFIXES, get_format
from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.genre_shift.domains import Domain

_FILE_FORMATS = (".jsonl", ".ndjson", *CSV_SUFFIXES, *PARQUET_SUFFIXES)


@dataclass(frozen=True)
class TaskDataset:
    examples_by_domain: dict[str, list[Example]]
    is_tagging: bool  # whether each example has a tag for each token, rather than one label
    skipped_count: int

    def build_domains(self) -> list[Domain]:
        return [
            Domain.from_sentences(name, to_sentences(examples), get_tags(examples))
            if self.is_tagging
            else Domain.from_examples(name, to_classifier_inputs(examples), get_labels(examples))
            for name, examples in self.examples_by_domain.items()
        ]


def read_tasks(data_directory: Path) -> dict[str, TaskDataset]:
    return {name: _read_task(paths) for name, paths in _find_task_files(data_directory).items()}


def _find_task_files(data_directory: Path) -> dict[str, list[Path]]:
    """`data_directory` and each of its subdirectories is a task, if it contains data files."""
    subdirectories = [path for path in _list_visible_entries(data_directory) if path.is_dir()]
    paths_by_task = {}
    for directory in (data_directory, *subdirectories):
        paths = [path for path in _list_visible_entries(directory) if get_format(path) in _FILE_FORMATS]
        if len(paths) == 1:
            raise DriftwireError(f"a shift needs two domains, and {directory} has only {paths[0].name}")
        if len({get_file_stem(path) for path in paths}) < len(paths):
            raise DriftwireError(f"two files in {directory} have names that differ only in their extension")
        if paths:
            paths_by_task[directory.resolve().name if directory is data_directory else directory.name] = paths
    if not paths_by_task:
        raise DriftwireError(f"neither {data_directory} nor a subdirectory has a .jsonl, .csv or .parquet file")
    return paths_by_task


def _list_visible_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def _read_task(paths: Sequence[Path]) -> TaskDataset:
    first_row = next((row for _, row in islice(read_rows(paths[0], CLASSIFIER_FIELDS), 1)), {})
    is_tagging = "tags" in first_row and "label" not in first_row
    if is_tagging:
        reader = ExampleReader(TOKEN_FIELDS, "tags", labels_are_tags=True, requires_label=True)
    else:
        reader = ExampleReader(CLASSIFIER_FIELDS, "label", requires_label=True)
    # Dropping each example's row saves memory.
    by_domain = {get_file_stem(path): [example._replace(row={}) for example in reader.read(path)] for path in paths}
    if len({isinstance(examples[0].content, dict) for examples in by_domain.values()}) > 1:
        raise DriftwireError(f"some files in {paths[0].parent} have texts and others have features")
    if not is_tagging:
        check_label_spellings(list(chain.from_iterable(by_domain.values())))
    return TaskDataset(by_domain, is_tagging, reader.skipped_count)
