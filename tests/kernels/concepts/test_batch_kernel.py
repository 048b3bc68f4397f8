import importlib
import pkgutil

import numpy as np
import pyarrow as pa
import pytest
from numba.extending import is_jitted

from driftwire.models import concepts
from driftwire.models.concepts import batch_kernel
from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.signals import OUTPUT_COUNTS, SIGNAL, KernelOutput, SignalKind
from driftwire.models.concepts.state import CorpusState
from driftwire.models.concepts.windows import WINDOW
from driftwire.models.runtime.intrinsics import prefetch
from tests.kernels.concepts.builders import is_clear

# Concept 0 appears with concept 1, among documents of concepts 2 and 3. Then it appears with concept 4.
DOCUMENTS = [["0", "1"], ["2", "3"], ["2", "3"]] * 200 + [["0", "4"], ["2", "4"], ["2", "4"]] * 30


def run_kernel(documents, profile_capacity=10, **options):
    """Call the kernel once, and return the row at which it stopped, its output and the state."""
    state, tag_lists = CorpusState(ConceptOptions(**options)), pa.array(documents)
    concept_ids = state.vocabulary.encode_tags(tag_lists.flatten())
    state.add_new_concepts()
    state.reserve_history(len(documents), len(concept_ids))
    state.reserve_profiles(profile_capacity)
    output = KernelOutput(np.zeros(10, SIGNAL), np.zeros(100, WINDOW), np.zeros(1, OUTPUT_COUNTS))
    row = batch_kernel.process_documents(
        state.corpus_records,
        state.concepts,
        state.log_frequencies,
        state.inverse_shares,
        state.history,
        state.profiles,
        state.accumulator,
        state.kernel_options,
        output,
        np.arange(1, len(documents) + 1),
        tag_lists.offsets.to_numpy().astype(np.int64),
        concept_ids,
        0,
    )
    return row, output, state


def test_an_unchanged_stream_is_counted_without_signals():
    row, output, state = run_kernel(DOCUMENTS[:600])
    assert (row, output.counts.tolist()) == (600, [(0, 4 + 4 + 8 + 8)])
    assert state.live_concepts["sample_count"].tolist() == [200, 200, 400, 400]
    assert state.log_frequencies[:4] == pytest.approx(np.log([200, 200, 400, 400]))
    assert state.get_profile(0)["baselines"]["reference_size"] == 150  # one block behind

    last_window = output.windows[(output.windows["concept_id"] == 0) & (output.windows["number"] == 3)][0]
    assert (last_window["started"], last_window["ended"]) == (451, 598)
    assert last_window["context_margin"] == pytest.approx(np.log(0.9 * 6 + 0.1), abs=0.01)  # concept 1's lift is 6


def test_a_block_that_reuses_the_counts_of_two_bins_gives_the_same_profile():
    documents = [["0", str(1 + index % 7), str(8 + index % 3)] for index in range(140)]
    shared, separate = (run_kernel(documents, flexible_bin=size)[2] for size in (50, 25))
    assert shared.get_profile(0)["baselines"]["neighbour_count"] == 10
    assert shared.get_profile(0)["baselines"] == separate.get_profile(0)["baselines"]
    assert shared.profiles.neighbour_ids.tolist() == separate.profiles.neighbour_ids.tolist()
    assert shared.profiles.counts.tolist() == separate.profiles.counts.tolist()
    assert is_clear(shared.accumulator) and is_clear(separate.accumulator)


def test_the_kernel_stops_after_the_document_that_signals():
    row, output, _ = run_kernel(DOCUMENTS)
    # Each anomalous sample adds about 0.87, so the ninth passes 7.4, a young corpus's minimum effect.
    # Concept 2 has two in every three documents.
    assert row == 600 + 14
    assert output.signals[: output.counts[0]["signal_count"]].tolist() == [(SignalKind.SUDDEN_CHANGE, 2, NO_INDEX)]


def test_the_kernel_stops_before_a_document_that_could_overflow_the_profiles():
    row, _, state = run_kernel(DOCUMENTS, profile_capacity=2)
    assert (row, state.corpus["profile_count"]) == (150, 2)  # concepts 2 and 3 have just reached 100 samples


@pytest.mark.filterwarnings("ignore:invalid value")  # kernels rely on 0 / 0 being NaN
def test_the_interpreted_kernels_equal_the_compiled_ones(monkeypatch):
    expected_row, expected_output, _ = run_kernel(DOCUMENTS)
    for module_info in pkgutil.walk_packages(concepts.__path__, f"{concepts.__name__}."):
        module = importlib.import_module(module_info.name)
        for name, value in list(vars(module).items()):
            if is_jitted(value) and value.__module__.startswith(concepts.__name__):
                monkeypatch.setattr(module, name, value.py_func)
            elif value is prefetch:
                monkeypatch.setattr(module, name, lambda address: None)
    row, output, _ = run_kernel(DOCUMENTS)
    assert (row, output.signals.tolist()) == (expected_row, expected_output.signals.tolist())
    for field in WINDOW.names:
        np.testing.assert_allclose(output.windows[field], expected_output.windows[field], atol=1e-4)
