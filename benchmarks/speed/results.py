"""The results that scenarios yield, and their text and JSON formats."""

from typing import NamedTuple

MIN_CPU_SECONDS = 0.02  # two ticks of the clock that measures it

# A program under test is identified by DRIFTWIRE_PROGRAM, or by the name of a module in `baselines`.
DRIFTWIRE_PROGRAM = "driftwire"
BASELINE_LABELS = {
    "decode_only": "the plain consumer",
    "online_mmd": "online MMD",
    "linear_svc": "scikit-learn",
    "bare_loop": "bare loop",
    "plain_faust": "plain Faust",
    "quix_river": "Quix with River",
    "quix_concepts": "Quix",
    "quix_batched": "hand-batched Quix",
    "read_lines": "msgspec line by line",
    "counters": "dictionary of counters",
}


class ResourceUsage(NamedTuple):
    record_count: int
    cpu_seconds: float  # summed over all threads and processes
    wall_seconds: float
    peak_rss_bytes: int

    @property
    def cpu_microseconds_per_record(self):
        if self.cpu_seconds < MIN_CPU_SECONDS:
            raise RuntimeError("too few records to measure; raise --scale")
        return 1e6 * self.cpu_seconds / self.record_count


class ProgramResult(NamedTuple):
    """The resources that one program used to process its records."""

    program: str
    usage: ResourceUsage

    def __str__(self):
        usage = self.usage
        return (
            f"{get_label(self.program):<24}{usage.cpu_microseconds_per_record:>9.2f} µs CPU a record"
            f"{usage.record_count / usage.wall_seconds:>12,.0f} a second{usage.peak_rss_bytes / 1e6:>7,.0f} MB"
            f"  ({usage.record_count:,} records, {usage.cpu_seconds:.1f} s CPU)"
        )

    def to_dict(self):
        return {
            "contender": self.program,
            "records": self.usage.record_count,
            "cpu": self.usage.cpu_seconds,
            "wall": self.usage.wall_seconds,
            "memory": self.usage.peak_rss_bytes,
        }


class ScalarResult(NamedTuple):
    """One measured or derived value, with an optional target."""

    description: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self):
        line = f"{self.description:<60}{self.value:>10,.2f} {self.unit}"
        if self.at_least is not None:
            return f"{line:<80} at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"{line:<80} at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        return line

    def to_dict(self):
        return {
            "what": self.description,
            "value": self.value,
            "unit": self.unit,
            "at_least": self.at_least,
            "at_most": self.at_most,
        }


def get_label(program):
    return BASELINE_LABELS.get(program, program)


def compute_speedup(baseline, candidate, at_least=None):
    """Divide the baseline's CPU time per record by the candidate's."""
    ratio = baseline.usage.cpu_microseconds_per_record / candidate.usage.cpu_microseconds_per_record
    return ScalarResult(f"speed over {get_label(baseline.program)}", ratio, "times", at_least=at_least)


def compute_cost_ratio(baseline, candidate, at_most=None):
    """Divide the candidate's CPU time per record by the baseline's."""
    ratio = candidate.usage.cpu_microseconds_per_record / baseline.usage.cpu_microseconds_per_record
    return ScalarResult(f"cost over {get_label(baseline.program)}", ratio, "times", at_most=at_most)
