"""The patches are installed only on request, and an upgrade that changes a private API that they use fails here."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import aiokafka
import pytest
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import Assignment, TopicPartitionState
from faust.tables import TableManager
from faust.transport.consumer import ThreadDelegateConsumer
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread

from driftwire.agents import worker
from driftwire.agents.kafka.raw_fetches import RawPartitionRecords
from driftwire.agents.worker.faust_patches.app import PatchedApp
from driftwire.agents.worker.faust_patches.consumer import BatchConsumer, IdempotentFlowControl
from driftwire.agents.worker.faust_patches.consumer_thread import BatchConsumerThread
from driftwire.agents.worker.faust_patches.metadata import ExistingPartitionAssignor
from driftwire.agents.worker.faust_patches.table import ImmediateTableManager, TextKeyTable

OVERRIDDEN_METHODS = {
    BatchConsumerThread: ["__post_init__", "_create_worker_consumer", "_fetch_records"],
    BatchConsumer: ["force_commit", "seek_to_committed", "_getmany", "verify_event_path", "_new_consumer_thread"],
    RawPartitionRecords: ["_unpack_records"],
    ExistingPartitionAssignor: ["assign"],
    IdempotentFlowControl: ["resume"],
    TextKeyTable: ["_to_key"],
    ImmediateTableManager: ["on_start"],
    PatchedApp: ["_new_transport", "_create_directories"],
}
USED_ATTRIBUTES = {
    aiokafka.AIOKafkaConsumer: [
        "_isolation_level",
        "_fetch_max_wait_ms",
        "_subscription",
        "_coordinator",
        "_fetcher",
        "_client",
        "_value_deserializer",
    ],
    Fetcher: ["_fetch_min_bytes", "_fetch_max_wait_ms"],
    PartitionRecords: ["_records", "_aborted_transactions", "_value_deserializer", "next_fetch_offset"],
    GroupCoordinator: [
        "generation",
        "fetch_committed_offsets",
        "_maybe_leave_group",
        "check_errors",
        "_coordination_task",
    ],
    Assignment: ["unassign_future", "active", "tps", "state_value"],
    TopicPartitionState: ["has_valid_position", "position", "highwater", "await_reset"],
    ThreadDelegateConsumer: ["_thread"],
    TableManager: ["_update_channels"],
    AIOKafkaConsumerThread: ["_ensure_consumer", "_consumer"],
}

# Runs in a new process, and prints the library attributes that were replaced: after the imports, then after the call.
LIST_PATCHED_ATTRIBUTES = """
import importlib, inspect, pkgutil, sys
import aiokafka.admin, faust.app.base, faust.tables, faust.transport.drivers.aiokafka

def collect_attributes():
    attributes = {}
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in ("aiokafka", "faust", "mode"):
            for name, value in list(vars(module).items()):
                attributes[f"{module_name}.{name}"] = value
                if inspect.isclass(value) and value.__module__ == module_name:
                    attributes |= {f"{module_name}.{name}.{key}": member for key, member in vars(value).items()}
    return attributes

def print_replaced_attributes():
    current = collect_attributes()
    print(sorted(name for name, value in original.items() if current.get(name, value) is not value))

original = collect_attributes()
from driftwire.agents import worker
for module in pkgutil.walk_packages(worker.__path__, f"{worker.__name__}."):
    importlib.import_module(module.name)
print_replaced_attributes()

from driftwire.agents.kafka.raw_fetches import install_raw_fetches
from driftwire.agents.worker.faust_patches.metadata import disable_auto_creation
install_raw_fetches()
disable_auto_creation(["test"])
print_replaced_attributes()
"""


def list_pairs(names_by_class):
    return [(owner, name) for owner, names in names_by_class.items() for name in names]


def test_importing_the_worker_patches_nothing_until_the_patches_are_installed(tmp_path):
    output = subprocess.check_output([sys.executable, "-P", "-c", LIST_PATCHED_ATTRIBUTES], cwd=tmp_path, text=True)
    after_imports, after_installation = map(ast.literal_eval, output.splitlines())
    assert after_imports == []
    assert after_installation == [
        "aiokafka.client.MetadataRequest",
        "aiokafka.consumer.fetcher.MemoryRecords",
        "aiokafka.consumer.fetcher.PartitionRecords",
    ]


@pytest.mark.parametrize(("subclass", "name"), list_pairs(OVERRIDDEN_METHODS))
def test_an_override_matches_the_library_s_signature(subclass, name):
    original, override = getattr(subclass.__base__, name), vars(subclass)[name]
    assert list(inspect.signature(original).parameters) == list(inspect.signature(override).parameters)
    assert inspect.iscoroutinefunction(original) == inspect.iscoroutinefunction(override)


@pytest.mark.parametrize("subclass", OVERRIDDEN_METHODS)
def test_no_other_method_overrides_one_of_the_library_s(subclass):
    method_names = {name for name, value in vars(subclass).items() if inspect.isfunction(value)}
    overriding_names = {name for name in method_names if hasattr(subclass.__base__, name)}
    assert overriding_names - {"__init__", "__annotate_func__"} == set(OVERRIDDEN_METHODS[subclass])


@pytest.mark.parametrize(("library_class", "name"), list_pairs(USED_ATTRIBUTES))
def test_a_private_attribute_still_exists(library_class, name):
    assert re.search(rf"(self\.{name} =|def {name}\()", inspect.getsource(library_class))


def test_no_other_worker_code_uses_private_attributes():
    worker_directory = Path(worker.__file__).parent
    kafka_paths = [path for path in worker_directory.with_name("kafka").glob("*.py") if path.stem != "raw_fetches"]
    for path in [*worker_directory.glob("*.py"), *kafka_paths]:
        for node in ast.walk(ast.parse(path.read_text())):
            is_private = isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
            if is_private and ast.unparse(node.value) != "self":
                assert node.attr in ("_asdict", "_replace", "_exit"), f"{path.name}: {ast.unparse(node)}"
