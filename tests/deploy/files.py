"""Locates and reads the files under deploy/."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = ROOT / "deploy"


def load_yaml(relative_path):
    return yaml.safe_load((DEPLOY_DIRECTORY / relative_path).read_text())
