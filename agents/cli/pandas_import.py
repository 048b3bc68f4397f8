"""PyArrow imports pandas, if it is installed, at its first conversion. No command needs it, and it is slow to load."""

import sys

import pyarrow as pa


class _PandasBlocker:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def skip_pandas_import() -> None:
    """Make that first conversion, with pandas hidden. It can still be imported afterwards."""
    sys.meta_path.insert(0, blocker := _PandasBlocker())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(blocker)
