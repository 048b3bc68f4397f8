"""Runs the experiments of `evaluate margins`, and writes their results and plots."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from driftwire.agents.classifiers.examples import get_tags, to_sentences
from driftwire.agents.experiments.figures import save_figure
from driftwire.agents.experiments.genre_shift import shift_plots
from driftwire.agents.experiments.genre_shift.datasets import TaskDataset, read_tasks
from driftwire.agents.files.writing import open_atomically
from driftwire.models.classifiers.truecaser import is_single_case
from driftwire.models.experiments.genre_shift.lost_case import Recovery, recoveries
from driftwire.models.experiments.genre_shift.protocol import METHODS, ProtocolOptions, ShiftResult, run_protocol
from driftwire.models.experiments.genre_shift.summary import MethodSummary, compute_false_alarm_rates, summarise_methods


class Evaluation(msgspec.Struct, frozen=True):
    """The content of `results.json`, whose keys are the encoded field names."""

    protocol: ProtocolOptions
    skipped_count: int = msgspec.field(name="skipped")
    abrupt: dict[str, MethodSummary]
    gradual: dict[str, MethodSummary]
    false_alarm_rates: dict[str, float] = msgspec.field(name="false_alarms")
    truecasing: dict[str, dict[str, Recovery]] = msgspec.field(name="lost_case")  # by task and domain
    shift_results: list[dict[str, object]] = msgspec.field(name="cases")


def evaluate_margins(data_directory: Path, output_directory: Path, protocol: ProtocolOptions) -> Evaluation:
    tasks = read_tasks(data_directory)
    results = run_protocol({name: task.build_domains() for name, task in tasks.items()}, protocol)
    evaluation = Evaluation(
        protocol=protocol,
        skipped_count=sum(task.skipped_count for task in tasks.values()),
        abrupt=summarise_methods(results, "abrupt"),
        gradual=summarise_methods(results, "gradual"),
        false_alarm_rates=compute_false_alarm_rates(results),
        truecasing=_evaluate_truecasing(tasks, protocol.seed),
        shift_results=[_serialise_result(result) for result in results],
    )
    with open_atomically(output_directory / "results.json") as file:
        file.write(msgspec.json.format(msgspec.json.encode(evaluation)) + b"\n")
    save_figure(shift_plots.plot_accuracy_and_margin(results), output_directory / "accuracy-and-margin.png")
    save_figure(shift_plots.plot_pairwise_delays(results), output_directory / "pairwise-delays.png")
    return evaluation


def _evaluate_truecasing(tasks: Mapping[str, TaskDataset], seed: int) -> dict[str, dict[str, Recovery]]:
    """Evaluate each tagging task that has mixed-case text. The other tasks' texts are the truecaser's background."""
    background_examples = [
        example
        for task in tasks.values()
        if not task.is_tagging
        for examples in task.examples_by_domain.values()
        for example in examples
        if isinstance(example.content, str)
    ]
    by_task = {}
    for name, task in tasks.items():
        if not task.is_tagging:
            continue
        domains = {
            domain: (to_sentences(examples), get_tags(examples)) for domain, examples in task.examples_by_domain.items()
        }
        if any(not is_single_case(sentence) for sentences, _ in domains.values() for sentence in sentences):
            by_task[name] = recoveries(domains, to_sentences(background_examples), seed)
    return by_task


def _serialise_result(result: ShiftResult) -> dict[str, object]:
    def compute_by_method(compute_metric: Callable[[str], float]) -> dict[str, float]:
        return {method: compute_metric(method) for method in METHODS}

    fields: dict[str, object] = {
        "task": result.task,
        "source": result.source,
        "target": result.target,
        "shift": result.shift,
        "accuracy": result.accuracy,
    }
    if result.shift != "none":
        fields["delay"] = compute_by_method(result.compute_mean_delay)
        fields["misses"] = compute_by_method(result.count_misses)
    fields["false_alarms"] = compute_by_method(result.count_false_alarms)
    return fields
