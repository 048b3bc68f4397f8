"""The application settings and the deserializer of the Quix Streams baselines."""

from quixstreams import Application
from quixstreams.models.serializers import Deserializer


def create_application(broker, group_id, **options):
    return Application(broker, consumer_group=group_id, auto_offset_reset="earliest", loglevel="WARNING", **options)


class MsgspecDeserializer(Deserializer):
    """Decodes with msgspec, as every other program under test does."""

    def __init__(self, decode):
        super().__init__()
        self.decode = decode

    def __call__(self, value, ctx):
        return self.decode(value)
