"""`dayflip restore`."""

import sys
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from dayflip.alerts import targets
from dayflip.cli.database import ACTOR, database_url
from dayflip.experiments import lifecycle, reading
from dayflip.storage import backup, keys, queries
from dayflip.storage.database import Database


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@database_url
@click.option("--stop", metavar="ID", multiple=True, help="Restore this experiment as stopped.")
@click.option("--revoke", metavar="ID", multiple=True, help="Restore this key as revoked.")
@click.option("--remove-target", metavar="ID", multiple=True, help="Leave out this alert target.")
@click.option("--yes", is_flag=True, help="Confirm the list without being asked.")
def command(
    file: Path,
    database_url: str,
    stop: tuple[str, ...],
    revoke: tuple[str, ...],
    remove_target: tuple[str, ...],
    yes: bool,
) -> None:
    """Load FILE, from `dayflip backup`, into a new or empty database.

    A backup knows nothing of what was stopped or revoked after it was made. So this first lists
    what would be live again, and asks you to confirm it.
    """
    with backup.opened(file) as copy, closing(Database(database_url)) as target:
        backup.require_empty(target)
        for name in stop:
            lifecycle.stop(copy, name, ACTOR, immediate=True, reason="Stopped in a restore.")
        for key_id in revoke:
            keys.revoke_key(copy, key_id, ACTOR)
        for target_id in remove_target:
            targets.remove(copy, targets.find(copy, target_id)[0], ACTOR)
        live = _live(copy)
        click.echo(
            "\n  ".join(["These would be live again:", *live]) if live else "Nothing is live."
        )
        if live and not yes:
            click.echo("If any has ended since the backup, run this again with its option above.")
            click.confirm("Restore with all of these live?", abort=True)
        with copy.write() as connection:
            queries.put_on_record(connection, ACTOR, "restore", {"detail": file.name})
        backup.load(copy, target)
    click.echo(f"Restored {file}.")


def _live(copy: Database) -> list[str]:
    # An archived experiment still serves its rollout.
    pages = (reading.experiments(copy, 0, sys.maxsize, archived=one)[0] for one in (False, True))
    live = [
        f"experiment {one.id}: {f'serving {one.serve}' if one.serve else 'running'} (--stop)"
        for one in chain(*pages)
        if one.serve or not one.stopped_at
    ]
    live += (
        f"key {key.id}: {key.name}, {key.rights} (--revoke)"
        for key in keys.list_keys(copy)
        if not key.revoked_at
    )
    live += (f"target {one.id}: {one.name} (--remove-target)" for one in targets.all_targets(copy))
    return live
