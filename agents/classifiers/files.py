"""Reads and writes model files."""

from os import PathLike
from pathlib import Path

from driftwire.agents.files.writing import open_atomically
from driftwire.models.classifiers.saved import Model, from_bytes, get_task, to_bytes
from driftwire.models.classifiers.validation import create_argument_error
from driftwire.models.errors import DriftwireError


def save_model(model: Model, path: Path | str) -> None:
    """Replace the file at `path` atomically, and create its directory if necessary."""
    serialised = to_bytes(model)
    try:
        with open_atomically(_validate_path(path)) as file:
            file.write(serialised)
    except OSError as error:
        raise DriftwireError(f"cannot write {path}: {error.strerror}") from error


def load_model(path: Path | str) -> Model:
    try:
        serialised = _validate_path(path).read_bytes()
    except OSError as error:
        raise DriftwireError(f"cannot read {path}: {error.strerror}") from error
    try:
        return from_bytes(serialised)
    except DriftwireError as error:
        raise DriftwireError(f"{path}: {error}") from None


def load_model_of_type[ModelType: Model](model_type: type[ModelType], path: Path) -> ModelType:
    model = load_model(path)
    if not isinstance(model, model_type):
        raise DriftwireError(
            f"{path} was trained with --task {get_task(type(model))}, not --task {get_task(model_type)}"
        )
    return model


def _validate_path(path: object) -> Path:
    if not isinstance(path, str | PathLike) or path == "":
        raise create_argument_error("path", "a file's path", path)
    return Path(path)
