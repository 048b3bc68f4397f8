"""Serialises models as versioned MessagePack. Unlike pickle, loading one runs no code.

The structs' tags and encoded field names are the format, so a renamed field keeps its old `name=`.
"""

from collections.abc import Buffer

import msgspec

from driftwire.models.classifiers.classifier import Classifier, GenreClassifier
from driftwire.models.classifiers.familiarity import Familiarity
from driftwire.models.classifiers.tagger import Tagger
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.classifiers.validation import create_argument_error
from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import pack_state, unpack_state

Model = Classifier | Tagger | GenreClassifier | Truecaser | Familiarity
FORMAT_VERSION = 1
_FORMAT_KEY = "driftwire_model_format"


def to_bytes(model: Model) -> bytes:
    if not isinstance(model, Model):
        raise create_argument_error("model", "a Classifier, GenreClassifier, Tagger, Truecaser or Familiarity", model)
    return pack_state({_FORMAT_KEY: FORMAT_VERSION, "model": model})


def from_bytes(saved: bytes) -> Model:
    if not isinstance(saved, Buffer):
        raise create_argument_error("saved", "the bytes that to_bytes returned", saved)
    try:
        state = unpack_state(saved)
        if state[_FORMAT_KEY] > FORMAT_VERSION:
            raise DriftwireError(f"the model has format {state[_FORMAT_KEY]}, which needs a newer driftwire")
        # `unpack_state` has already decoded the arrays, so the hook returns them for msgspec to check their type.
        model: Model = msgspec.convert(state["model"], Model, dec_hook=lambda _, array: array)
    except (msgspec.DecodeError, ValueError, EOFError, KeyError, TypeError, RecursionError) as error:
        raise DriftwireError("this is not a model from `driftwire train`, or it is damaged") from error
    return model


def get_task(model_type: type[msgspec.Struct]) -> str:
    """Return the `--task` that trains `model_type`."""
    return str(model_type.__struct_config__.tag)
