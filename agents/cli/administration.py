"""Commands that change a deployment's stored data: `delete` and `reshard`."""

from typing import Annotated
lazy import asyncio

import typer

from driftwire.agents.cli.common import ByOption, NoteOption
from driftwire.agents.terminal import escape_controls
from driftwire.models.tables import Deletion
lazy from driftwire.agents.deletion import delete_key
lazy from driftwire.agents.logs import start_logging
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.agents.worker.main import run_reshard

app = typer.Typer()


@app.command("delete")
def delete_subject(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="With all its versions.")] = None,
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="With all its concepts.")] = None,
    by: ByOption = None,
    note: NoteOption = None,
) -> None:
    """Remove a model or a corpus from the workers' state, the database and the metrics. This cannot be undone."""
    if bool(model) == bool(corpus):
        raise typer.BadParameter("give either --model or --corpus")
    deletion = Deletion("model" if model else "corpus", model or corpus or "")
    is_complete = asyncio.run(delete_key(load_settings(), deletion, by=by, note=note))
    subject = f"{deletion.key_column} {escape_controls(deletion.key)}"
    if is_complete:
        print(f"Deleted the {subject}.")
    else:
        print(f"Deleted the rows of the {subject}. No worker is running; the next one to start deletes its state.")


@app.command("reshard")
def reshard(shards: Annotated[int, typer.Option(metavar="N", min=1, max=1024, help="The new shard count.")]) -> None:
    """Move a stopped group's state to another number of shards. If it is interrupted, run it again."""
    settings = load_settings()
    start_logging(settings.service)
    asyncio.run(run_reshard(settings, shards))
