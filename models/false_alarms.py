"""The false-alarm budget, which is the `false_alarm_every` setting."""

from driftwire.models.errors import DriftwireError
from driftwire.models.times import YEAR, Duration


class FalseAlarmInterval:
    """The mean interval between false incidents: either a `duration` of event time or a `record_count`."""

    def __init__(self, *, duration: Duration | None = None, record_count: int | None = None) -> None:
        if (duration or record_count or 0) <= 0:
            raise DriftwireError("the gap between false incidents must be more than zero")
        self.duration, self.record_count = duration, record_count

    @classmethod
    def parse(cls, text: str) -> FalseAlarmInterval:
        return cls(record_count=int(text)) if text.strip().isdecimal() else cls(duration=Duration.parse(text))

    def __str__(self) -> str:
        return str(self.duration or self.record_count)

    def __repr__(self) -> str:
        return repr(str(self))


ONCE_A_YEAR = FalseAlarmInterval(duration=Duration(YEAR))
