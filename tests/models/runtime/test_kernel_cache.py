import importlib
import sys
import tempfile

import numba
import pytest
from numba.core.codegen import JITCPUCodegen

from driftwire.models.runtime.jit import jit_kernel


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Return a function that calls a kernel as a new process would, and returns whether it came from a cache."""
    path = tmp_path / "package" / "kernels.py"
    path.parent.mkdir()
    path.write_text("def double(value):\n    return 2 * value\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(path.parent)

    def call(value):
        kernel = jit_kernel(importlib.reload(importlib.import_module("kernels")).double)
        assert kernel(value) == 2 * value
        return not kernel.stats.cache_misses

    yield call
    del sys.modules["kernels"]


def make_read_only(monkeypatch, directory):
    """File modes would not bind a test that runs as root."""
    create_file = tempfile.TemporaryFile

    def create_file_elsewhere(dir):
        if dir.startswith(str(directory)):
            raise PermissionError(dir)
        return create_file(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", create_file_elsewhere)


def test_a_read_only_package_supplies_its_kernels_and_the_user_directory_caches_the_rest(
    call_kernel, monkeypatch, tmp_path
):
    assert not call_kernel(1)
    make_read_only(monkeypatch, tmp_path / "package")
    assert [call_kernel(1), call_kernel(1.5), call_kernel(1.5)] == [True, False, True]


@pytest.mark.parametrize(
    ("built_for", "is_loaded"),
    [(("generic", ""), True), (("generic", "+avx2"), True), (("generic", "+avx512f"), False), (("znver5", ""), False)],
)
def test_a_package_s_generic_kernels_are_loaded_if_the_processor_has_their_features(
    call_kernel, monkeypatch, built_for, is_loaded
):
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("linux", *built_for))
    call_kernel(1)
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("linux", "haswell", "+avx2,-avx512f,+fma"))
    assert call_kernel(1) == is_loaded


def test_kernels_run_without_any_writable_directory(call_kernel, monkeypatch, tmp_path):
    assert not call_kernel(1)
    make_read_only(monkeypatch, tmp_path)
    assert [call_kernel(1), call_kernel(1.5), call_kernel(1.5)] == [True, False, False]
