"""Commands that read stored results: `report`, `explain` and `concepts`."""

import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from driftwire.agents.cli.common import JsonOption
from driftwire.agents.cli.database import DatabaseOption, open_results
from driftwire.agents.terminal import escape_controls, print_csv, print_json
from driftwire.models.errors import DriftwireError
from driftwire.models.times import Duration
lazy from driftwire.agents.report.concept_digest import DigestEntry, build_digest, print_digest
lazy from driftwire.agents.report.example_texts import add_example_texts
lazy from driftwire.agents.report.explanation import build_cards, print_explanation, write_explanation
lazy from driftwire.agents.report.incident_labels import select_label_totals
lazy from driftwire.agents.report.lookup import find_subjects
lazy from driftwire.agents.report.page import write_report
lazy from driftwire.agents.report.proposals.mapping_export import export_mapping
lazy from driftwire.agents.report.views.base import SearchScope, SubjectMatch
lazy from driftwire.agents.report.views.linked import explain_first_subject
lazy from driftwire.agents.report.views.loading import load_views
lazy from driftwire.agents.settings import load_settings

app = typer.Typer()

CorpusOption = Annotated[str | None, typer.Option(metavar="NAME", help="Look only in this corpus.")]

# Chosen by hand.
_MAX_SLUG_LENGTH = 50  # characters of a subject's name, in its page's file name
_MAX_OTHER_MATCHES = 10


@app.command("report")
def run_report(
    database: DatabaseOption = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page, or a directory for it.")] = Path("report.html"),
    as_json: JsonOption = False,
) -> None:
    """Write the stored results as one self-contained page."""
    page_path = _resolve_page_path(out, "report.html")
    with open_results(database) as engine:
        write_report(engine, page_path)
    if as_json:
        print_json({"page": str(page_path)})
    else:
        print(f"Report: {page_path}")


@app.command("explain")
def run_explain(
    subject: Annotated[str, typer.Argument(help="A concept, a model or an incident's id.")],
    database: DatabaseOption = None,
    corpus: CorpusOption = None,
    version: Annotated[str | None, typer.Option(metavar="NAME", help="Look only for this version of a model.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read examples' texts from this file. [default: the original file or topic]"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page, or a directory for it. [default: explain-SUBJECT.html]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and write a page only with --out.")] = False,
) -> None:
    """Show one concept's or model's history and evidence, here and as a page."""
    with open_results(database) as engine, engine.connect() as connection:
        views = load_views(connection)
        matches = find_subjects(connection, views, subject, SearchScope(corpus, version))
        explanation, other_matches = explain_first_subject(matches)
        slug = "-".join(["explain", *re.findall(r"\w+", explanation.name.lower()[:_MAX_SLUG_LENGTH])])
        page_path = _resolve_page_path(out or Path(), f"{slug}.html")
        cards = build_cards(explanation, views)
        if explanation.has_texts:
            cards = add_example_texts(engine, cards, predictions)
        label_totals = select_label_totals(connection, [incident.id for incident in explanation.incidents.rows])
        if out or not as_json:
            write_explanation(explanation, cards, page_path)
    if as_json:
        examples = {card.incident.id: card.examples for card in cards if card.examples}
        labels = {incident_id: totals._asdict() for incident_id, totals in label_totals.items()}
        print_json(explanation.to_dict() | {"examples": examples, "incident_labels": labels})
    else:
        print_explanation(explanation, cards, label_totals)
        print(f"\nPage: {page_path}")
    _print_other_matches(other_matches)


@app.command("concepts")
def run_concepts(
    since: Annotated[str, typer.Option(metavar="SPAN", help="Counted back from the newest stored document.")] = "7d",
    database: DatabaseOption = None,
    corpus: CorpusOption = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every row.")] = False,
    as_json: JsonOption = False,
    mapping: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the proposals as a mapping.")] = None,
) -> None:
    """List changed, new and retired tags and merged spellings, and propose tags to merge, split or retire."""
    if as_csv and as_json:
        raise typer.BadParameter("choose one of --csv and --json")
    duration = timedelta(microseconds=Duration.parse(since))
    with open_results(database) as engine, engine.connect() as connection:
        digest = build_digest(connection, duration, corpus)
    if mapping:
        export_mapping(mapping, digest.proposals, digest.corpora, load_settings())
    if as_json:
        entries = [entry._asdict() for entry in digest.entries]
        proposals = [proposal._asdict() for proposal in digest.proposals]
        print_json({"start": digest.start, "end": digest.end, "concepts": entries, "proposals": proposals})
    elif as_csv:
        print_csv([DigestEntry._fields, *digest.entries])
    else:
        print_digest(digest)


def _resolve_page_path(out: Path, default_name: str) -> Path:
    """Refuse to overwrite a file that is not HTML, such as the database."""
    path = out / default_name if out.is_dir() else out
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise DriftwireError(f"{path} exists and is not an HTML file; give another --out")
    return path


def _print_other_matches(matches: Sequence[SubjectMatch]) -> None:
    """Name the option that selects each match. Only a subject with a status row has one."""
    for match in [match for match in matches if match.status is not None][:_MAX_OTHER_MATCHES]:
        corpus, version = match.scope
        option = f"--version '{version}'" if corpus is None else f"--corpus '{corpus}'"
        print(f"Another subject has this name; choose it with {escape_controls(option)}", file=sys.stderr)
