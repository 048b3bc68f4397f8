import os
import subprocess

import pytest
import yaml

from tests.deploy.files import ROOT


@pytest.fixture(scope="session")
def compose_services(program, tmp_path_factory):
    """The services of docker-compose.yml, validated and resolved by Compose, with the default ports."""
    empty_env_file = tmp_path_factory.mktemp("compose") / ".env"
    empty_env_file.touch()
    options = "--env-file", empty_env_file, "--file", "docker-compose.yml", "--profile", "demo"
    command = [program("docker-compose"), *options, "config"]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_PORT")}
    result = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True)
    return yaml.safe_load(result.stdout)["services"]
