"""Writes the dashboards' JSON. `python -m deploy.dashboards [OUTPUT_DIRECTORY]`"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.dashboards import concept, corpus, incident, model, overview, pipeline

DASHBOARDS = {
    "overview": overview.DASHBOARD,
    "incident": incident.DASHBOARD,
    "model": model.DASHBOARD,
    "corpus": corpus.DASHBOARD,
    "concept": concept.DASHBOARD,
    "pipeline": pipeline.DASHBOARD,
}
DEFAULT_OUTPUT_DIRECTORY = Path(__file__).parents[1] / "grafana/dashboards"


def write_dashboards(output_directory):
    for name, builder in DASHBOARDS.items():
        text = json.dumps(builder.build(), cls=JSONEncoder, indent=1, sort_keys=True)
        (output_directory / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    write_dashboards(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_OUTPUT_DIRECTORY)
