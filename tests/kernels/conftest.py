"""These tests call internal kernels from Python, which needs the bounds-checked mode. `make kernels` runs them."""

from driftwire.models.runtime.jit import BOUNDS_CHECKED

collect_ignore_glob = [] if BOUNDS_CHECKED else ["*"]
