"""Selects the A-distance's window size n and threshold ε by minimum expected loss, and simulates the selection."""

import sys
from pathlib import Path

import numpy as np
from msgspec import Struct, field
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.genre_shift.risks import WINDOW_SIZES, Costs, Floats, RiskCurves, search_window_sizes
from driftwire.models.experiments.genre_shift.simulation import (
    SimulationResult,
    compute_tile_shares,
    create_normal_sample,
    simulate_detector,
)
from driftwire.models.margins.a_distance import Tiling
lazy from driftwire.agents.bootstrap import build_decoder
lazy from driftwire.agents.files.decoding import decode_file
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.agents.wall_clock import get_current_time
lazy from driftwire.models.batches import PREDICTIONS

# All chosen by hand.
_DEFAULT_SHIFT = 0.2  # in one tile's probability
_MIN_PREDICTIONS = 50
_MAX_FALSE_NEGATIVE = 0.5  # an optimum that misses the shift more often than this is reported as an error
_EPSILON_DECIMALS = 5  # enough to separate the thresholds of the largest window
_MAX_LISTED_MODELS = 20


class TuningResult(Struct, frozen=True):
    """The encoded field names are the keys of `tune --json`."""

    n: int
    epsilon: float
    tiles: int
    tiling: Tiling
    tile_shares: list[float] = field(name="shares")
    shift: float
    false_positive: float
    false_negative: float
    expected_loss: float
    simulation: SimulationResult | None = field(name="simulated")


def tune_detector(
    baseline_margins: Floats | None,
    shifted_margins: Floats | None,
    shift: float | None,
    *,
    tiles: int,
    tiling: Tiling,
    n: int | None,
    costs: Costs,
    run_count: int,
    seed: int,
) -> tuple[TuningResult, list[RiskCurves]]:
    """Return the optimum, and the curves of every window size searched. Passing `n` fixes the window size.

    The change to detect is `shift`, or the largest difference in tile shares between the two samples of margins.
    """
    if shifted_margins is not None and (baseline_margins is None or shift is not None):
        raise DriftwireError("--shifted needs a file of baseline predictions to compare with, and replaces --shift")
    sample = create_normal_sample() if baseline_margins is None else baseline_margins
    tile_shares = compute_tile_shares(sample, sample, tiles, tiling)
    if tile_shares.max() == 1:
        raise DriftwireError("all the margins fall in one tile, so there is nothing to tune on")
    if shifted_margins is not None:
        shift = float(np.abs(compute_tile_shares(shifted_margins, sample, tiles, tiling) - tile_shares).max())
        if shift == 0:
            raise DriftwireError("the two files have the same tile shares, so there is no shift to detect")
    if shift is None:
        shift = _DEFAULT_SHIFT

    candidates = search_window_sizes(tile_shares, shift, costs, (n,) if n else WINDOW_SIZES)
    best = candidates[0]
    false_negative = float(best.false_negative[best.best_index])
    if false_negative > _MAX_FALSE_NEGATIVE:
        raise DriftwireError(
            f"at these costs it is cheapest to miss a shift of {shift:.3g} most of the time: "
            f"{'raise --window' if n else 'lower --delay-cost'}, or raise --miss-cost or --shift"
        )
    epsilon = round(float(best.epsilon[best.best_index]), _EPSILON_DECIMALS)
    simulation = None
    if run_count:
        change = shift if shifted_margins is None else shifted_margins
        simulation = simulate_detector(
            sample, change, n=best.n, tiles=tiles, tiling=tiling, epsilon=epsilon, run_count=run_count, seed=seed
        )
    result = TuningResult(
        n=best.n,
        epsilon=epsilon,
        tiles=tiles,
        tiling=tiling,
        tile_shares=tile_shares.tolist(),
        shift=shift,
        false_positive=float(best.false_positive[best.best_index]),
        false_negative=false_negative,
        expected_loss=best.min_loss,
        simulation=simulation,
    )
    return result, candidates


def read_margins(path: Path, model: str | None) -> Floats:
    """Return the A-distance's input for a file of predictions: |margin| / √variance, with a default variance of 1."""
    batches = []
    rejected_count, first_rejection = 0, ""
    for chunk, decoded in decode_file(path, "predictions", build_decoder(load_settings()), get_current_time()):
        batches.append(decoded.batch)
        rejected_count += len(decoded.rejections)
        if decoded.rejections and not first_rejection:
            rejection = decoded.rejections[0]
            first_rejection = f"; line {chunk.lines[rejection.position]} was rejected: {rejection.reason}"
    table = pa.Table.from_batches(batches, batches[0].schema if batches else PREDICTIONS)
    table = table.filter(table["margin"].is_valid())

    model_names = sorted(pc.unique(table["model"]).to_pylist())
    is_model_identified = model in model_names if model else len(model_names) == 1
    if model_names and not is_model_identified:
        choices = ", ".join(map(repr, model_names[:_MAX_LISTED_MODELS]))
        raise DriftwireError(f"choose one of the models in {path} with --model: {choices}")
    if model:
        table = table.filter(pc.equal(table["model"], model))
    if len(table) < _MIN_PREDICTIONS:
        raise DriftwireError(
            f"{path} has {len(table)} predictions, and tuning needs {_MIN_PREDICTIONS}{first_rejection}"
        )
    if rejected_count:
        print(f"Rejected records in {path}: {rejected_count:,}{first_rejection}", file=sys.stderr)
    variances = table["variance"].fill_null(1.0).to_numpy()
    return np.asarray(np.abs(table["margin"].to_numpy()) / np.sqrt(variances))


def format_tuning_result(result: TuningResult) -> str:
    simulation = result.simulation
    lines = [
        f"The least expected loss is at n = {result.n} and epsilon = {result.epsilon:g}, "
        f"for a shift of {result.shift:.3g} in one of {result.tiles} tiles.",
        "",
        "One test        formula" + (f"  in {simulation.run_count:,} simulated runs" if simulation else ""),
        f"false positive  {result.false_positive:7.3%}" + (f"  {simulation.false_positive:7.3%}" if simulation else ""),
        f"false negative  {result.false_negative:7.3%}" + (f"  {simulation.false_negative:7.3%}" if simulation else ""),
        "",
    ]
    if simulation:
        median_delay = simulation.median_delay
        delay = f"after a median of {median_delay:.0f} predictions" if median_delay else "in few runs"
        lines += [
            f"A stream is tested at every prediction: {simulation.false_alarm_share:.2%} of unchanged runs "
            f"alarmed within {simulation.stream_length:,}.",
            f"The shift was found {delay}.",
            "",
        ]
    lines += [
        "DRIFTWIRE_MARGIN_DETECTOR=a-distance",
        f"DRIFTWIRE_A_DISTANCE_N={result.n}",
        f"DRIFTWIRE_A_DISTANCE_TILES={result.tiles}",
        f"DRIFTWIRE_A_DISTANCE_TILING={result.tiling}",
        f"DRIFTWIRE_A_DISTANCE_EPSILON={result.epsilon:g}",
        "",
        "Leave the last unset to have epsilon follow DRIFTWIRE_FALSE_ALARM_EVERY instead.",
    ]
    return "\n".join(lines)
