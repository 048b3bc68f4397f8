"""Checks of the Compose file, the Dockerfile and the Kubernetes manifests that need no container engine."""

import os
import re
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from driftwire.agents.settings import VARIABLE_PREFIX, get_setting_names, load_settings
from tests.deploy.files import DEPLOY_DIRECTORY, ROOT, load_yaml

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
MANIFESTS = list(yaml.safe_load_all((DEPLOY_DIRECTORY / "kubernetes.yml").read_text()))
DOCKERFILE_INSTRUCTIONS = [
    line.split(maxsplit=1) for line in (DEPLOY_DIRECTORY / "Dockerfile").read_text().splitlines() if line[:1].isalpha()
]


def test_compose_accepts_the_file(compose_services):
    assert compose_services.keys() == SERVICES.keys()
    assert [name for name, service in compose_services.items() if service.get("profiles")] == ["demo"]


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_pinned_binds_to_loopback_and_mounts_existing_files(name):
    service = SERVICES[name]
    assert "build" in service or re.search(r":v?\d+(\.\d+)+$", service["image"])
    assert "healthcheck" in service or name in ("demo", "passwords")
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert all((ROOT / mount.split(":")[0]).exists() for mount in service.get("volumes", []) if mount.startswith("."))
    assert all("/secrets/" in value for key, value in service.get("environment", {}).items() if "PASSWORD" in key)


def test_the_tests_use_the_deployed_kafka_version():
    version = SERVICES["kafka"]["image"].partition(":")[2]
    assert f"<version>{version}</version>" in (ROOT / "tests/services/pom.xml").read_text()


@pytest.mark.parametrize(
    "environment", [SERVICES["worker"]["environment"], SERVICES["demo"]["environment"], MANIFESTS[0]["data"]]
)
def test_every_variable_is_a_setting(environment):
    valid_names = {VARIABLE_PREFIX + name.upper() for name in get_setting_names()}
    assert {name for name in environment if name.startswith(VARIABLE_PREFIX)} <= valid_names
    assert load_settings(environment).kafka.broker == environment["DRIFTWIRE_BROKER"]


def test_the_home_dashboard_is_mounted_in_the_provisioned_directory():
    mounts = [volume.split(":")[:2] for volume in SERVICES["grafana"]["volumes"]]
    host_paths = {container_path: host_path for host_path, container_path in mounts}
    [provider] = load_yaml("grafana/dashboards.yml")["providers"]
    provisioned_directory = provider["options"]["path"]
    home_path = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (ROOT / home_path.replace(provisioned_directory, host_paths[provisioned_directory])).is_file()


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_the_kubernetes_manifest_matches_its_schema(manifest):
    assert kubernetes_validate.validate(manifest, "1.34", strict=True)


def test_the_image_has_a_numeric_non_root_user():
    """Kubernetes can enforce `runAsNonRoot` only for a numeric user id."""
    [user_id] = [argument for instruction, argument in DOCKERFILE_INSTRUCTIONS if instruction == "USER"]
    assert int(user_id) > 0


@pytest.mark.timeout(900)
def test_the_build_stage_installs_a_working_command(tmp_path):
    """Runs the first stage's COPY and RUN instructions, with `tmp_path` in place of /opt."""
    ignore_patterns = (ROOT / ".dockerignore").read_text().splitlines()
    build_context = {pattern.removeprefix("!") for pattern in ignore_patterns if pattern.startswith("!")}
    source_directory = tmp_path / "source"
    source_directory.mkdir()
    stage_number = 0
    for instruction, argument in DOCKERFILE_INSTRUCTIONS:
        if instruction == "FROM":
            stage_number += 1
        elif stage_number == 1 and instruction == "COPY":
            *sources, destination = argument.split()
            assert set(sources) <= build_context
            for source in sources:
                copy_path = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy_path(ROOT / source, source_directory / destination)
        elif stage_number == 1 and instruction == "RUN":
            command = re.sub(r"^python\b", sys.executable, argument.replace("/opt/", f"{tmp_path}/"))
            environment = os.environ | {"PIP_COMPILE": "0"}  # bytecode for every dependency takes half the time
            subprocess.run(command, shell=True, cwd=source_directory, env=environment, check=True)
    shutil.rmtree(source_directory)

    import_all_modules = (
        "import importlib, pkgutil, driftwire.agents as agents\n"
        "for module in pkgutil.walk_packages(agents.__path__, 'driftwire.agents.'):\n"
        "    if '.migrations' not in module.name and '__main__' not in module.name:\n"
        "        importlib.import_module(module.name)"
    )
    bin_directory = tmp_path / "driftwire/bin"
    subprocess.run([bin_directory / "python", "-c", import_all_modules], cwd=tmp_path, check=True)
    for service in ("worker", "demo"):
        subprocess.run([bin_directory / "driftwire", *SERVICES[service]["command"], "--help"], cwd=tmp_path, check=True)
