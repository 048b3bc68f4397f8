import pytest

from driftwire.models.runtime import jit


@jit.jit_internal
def subtract(value, amount):
    return value - amount


def test_kernels_call_an_internal_kernel_with_any_types_and_keywords():
    kernel = jit.jit_kernel(lambda value: subtract(value, 1) * subtract(amount=2, value=value) * subtract(value, 0.5))
    assert kernel(5) == 4 * 3 * 4.5


@pytest.mark.skipif(jit.BOUNDS_CHECKED, reason="every kernel is callable in this mode")
def test_calling_an_internal_kernel_from_python_raises():
    with pytest.raises(TypeError, match="NUMBA_BOUNDSCHECK=1"):
        subtract(2, 1)


@pytest.mark.parametrize(
    ("edited_module", "changes_digest"),
    [("runtime.recent_ids", True), ("runtime.hashing", True), ("runtime.jit", True), ("concepts.monitor", False)],
)
def test_the_cache_key_covers_indirect_imports_only(monkeypatch, edited_module, changes_digest):
    compute_digest, read_source = jit._compute_source_digest.__wrapped__, jit._read_source
    original = compute_digest("driftwire.models.runtime.recent_ids")
    monkeypatch.setattr(jit, "_read_source", lambda name: read_source(name) + "#" * name.endswith(edited_module))
    assert (compute_digest("driftwire.models.runtime.recent_ids") != original) == changes_digest
