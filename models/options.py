"""The base of every group of settings."""

import typing
from datetime import timedelta
from functools import cache
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from driftwire.models.errors import DriftwireError, InvalidOptionError
from driftwire.models.false_alarms import FalseAlarmInterval
from driftwire.models.times import Duration


class Options(Struct, frozen=True, kw_only=True):
    """Each field is a setting. Construction checks every value against its annotation, and converts the forms
    that `driftwire.toml` accepts, such as "30d". A wrong value raises `InvalidOptionError`.
    """

    PINNED: ClassVar[tuple[str, ...]] = ()  # stored state depends on these, so a worker refuses a change
    SHARED: ClassVar[tuple[str, ...]] = ()  # these apply to the whole monitor, so a model cannot override them

    def __post_init__(self) -> None:
        for field in _get_fields(type(self)):
            value = getattr(self, field.name)
            if value is not field.default:
                msgspec.structs.force_setattr(self, field.name, convert_option(field.name, value, field.type))

    def check_override(self, model: str, override: Options) -> None:
        for name in self.SHARED:
            if getattr(override, name) != getattr(self, name):
                raise DriftwireError(f"{name} holds for all models, so [models.{model}] cannot set it")


def convert_option(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` as the type in `annotation`, within its `msgspec.Meta` constraints."""
    container = typing.get_origin(annotation)
    try:
        if hasattr(value, "tolist"):  # a NumPy scalar or array
            value = value.tolist()
        if isinstance(value, str) and container in (tuple, dict):
            is_comma_separated = container is tuple and not value.startswith("[")
            value = [item.strip() for item in value.split(",")] if is_comma_separated else msgspec.json.decode(value)
        return msgspec.convert(value, annotation, strict=False, dec_hook=_parse_custom_type)
    except (msgspec.MsgspecError, DriftwireError) as error:
        raise InvalidOptionError(name, str(error)) from None


def _parse_custom_type(custom_type: Any, value: object) -> object:
    if isinstance(value, custom_type):
        return value
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)
    return custom_type.parse(text) if issubclass(custom_type, Duration | FalseAlarmInterval) else custom_type(text)


@cache
def _get_fields(options_type: type[Options]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(options_type)
