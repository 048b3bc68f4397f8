import pytest

from driftwire.agents.kafka.topics import Topics
from driftwire.agents.settings import load_settings
from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.times import DAY


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_variables_win_over_the_file_and_models_override_both(working_directory):
    (working_directory / "driftwire.toml").write_text(
        '\ufeffbroker = "a:1"\r\nDRIFTWIRE_TOPIC_PREFIX = "drift"\r\nfalse_alarm_every = "7d"\r\n'
        '[models.Spam]\r\nfalse_alarm_every = 35000\r\nclasses = ["ham", "spam"]\r\n'
    )
    settings = load_settings(
        {"DRIFTWIRE_FALSE_ALARM_EVERY": "30d", "DRIFTWIRE_IGNORE": "a*, b", "DRIFTWIRE_BROKER": ""}
    )
    assert (settings.kafka.broker, Topics(settings.kafka).alerts.name) == ("a:1", "drift.alerts")
    margins, concepts = settings.get_config(MARGIN_MONITOR), settings.get_config(CONCEPT_MONITOR)
    assert margins.options.false_alarm_every.duration == concepts.options.false_alarm_every.duration == 30 * DAY
    assert (margins.overrides["Spam"].false_alarm_every.record_count, margins.overrides["Spam"].classes) == (
        35000,
        ("ham", "spam"),
    )
    assert concepts.options.ignore == ("a*", "b")


def test_variables_that_kubernetes_adds_are_ignored():
    assert (
        load_settings({"DRIFTWIRE_METRICS_SERVICE_HOST": "x", "DRIFTWIRE_PORT": "tcp://x:1"}).kafka.broker
        == "localhost:9092"
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("FALSE_ALARM_EVERY", "often", "DRIFTWIRE_FALSE_ALARM_EVERY is wrong: 'often' is not a span"),
        ("FALSE_ALARM_EVERY", "0", "more than zero"),
        ("LATENESS", "5", "DRIFTWIRE_LATENESS is wrong"),
        ("SHARDS", "0", "DRIFTWIRE_SHARDS is wrong"),
        ("TOPIC_PREFIX", "a b", "DRIFTWIRE_TOPIC_PREFIX is wrong"),
        ("BROKERS", "a:1", "did you mean DRIFTWIRE_BROKER"),
        ("DATABASE_URL", "postgresql://host/name", "did you mean DRIFTWIRE_DATABASE"),
        ("KAFKA_BROKER", "a:1", "did you mean DRIFTWIRE_BROKER"),
        ("SILENCE", "9999y", "limit of 1000y"),
        ("CONFIG", "missing.toml", "cannot read the settings in missing.toml"),
    ],
)
def test_a_bad_variable_is_named(name, value, message):
    with pytest.raises(DriftwireError, match=message):
        load_settings({f"DRIFTWIRE_{name}": value})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("broker = localhost", "line 1"),
        ("colour = 1", "DRIFTWIRE_COLOUR is not a setting"),
        ("models = 1", "one table per model"),
        ("[models.a]\nbroker = 'a:1'", "DRIFTWIRE_BROKER is not a setting here"),
        ("[models.a]\nmax_models = 1", "holds for all models"),
    ],
)
def test_a_bad_file_is_named(working_directory, text, message):
    (working_directory / "driftwire.toml").write_text(text)
    with pytest.raises(DriftwireError, match=message):
        load_settings({})
