"""Writes proposals as a mapping file, for the `mapping` setting."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from driftwire.agents.files.mapping import read_mapping
from driftwire.agents.files.writing import open_atomically
from driftwire.agents.report.proposals.proposal import Proposal
from driftwire.agents.settings import Settings
from driftwire.agents.terminal import escape_formula
from driftwire.models.concept_names import normalize_concept
from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.errors import DriftwireError

_HEADER = ("topic", "concept", "action", "evidence")


def export_mapping(path: Path, proposals: Sequence[Proposal], corpora: Sequence[str], settings: Settings) -> None:
    """Write the mapping in use with the merges applied to it, and then a row for each proposal.

    A mapping cannot split or remove a tag, so those rows map the tag to itself and only carry the evidence.
    """
    if len(corpora) > 1:
        raise DriftwireError("a mapping applies to every corpus, so choose whose proposals to export with --corpus")
    if path.suffix.lower() != ".csv":
        raise DriftwireError(f"--mapping writes CSV, so its file name must end in .csv, unlike {path}")
    current_path, fold_case = settings.service.mapping, settings.get_config(CONCEPT_MONITOR).options.fold_case
    if current_path and path.resolve() == current_path.resolve():
        raise DriftwireError(f"{path} is the mapping in use; give --mapping another file, and review it first")
    current_pairs = read_mapping(current_path, settings.input.mapping_language) if current_path else []
    if not proposals and not current_pairs:
        raise DriftwireError(f"there are no proposals, so {path} was not written")
    targets = {normalize_concept(each.concept, fold_case): each.target for each in proposals if each.target}

    def resolve_concept(name: str) -> str:
        """A mapping is applied once, so follow a chain of merges to its end."""
        for _ in targets:  # bounded, since `fold_case` may differ from the setting that made the results
            if not (target := targets.get(normalize_concept(name, fold_case))):
                break
            name = target
        return name

    rows = [(topic, resolve_concept(concept), "", "") for topic, concept in current_pairs]
    rows += [(each.concept, resolve_concept(each.concept), each.action, each.evidence) for each in proposals]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows([escape_formula(cell.strip()) for cell in row] for row in [_HEADER, *rows])
    with open_atomically(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the mark, spreadsheets assume a legacy encoding
