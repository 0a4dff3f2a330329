"""Adding, listing and removing the places that alerts go to."""

import base64
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection

from dayflip.alerts.records import Format, NewTarget, Target, TargetSettings
from dayflip.errors import ConflictError, NotFoundError
from dayflip.storage import outbox, queries, tables
from dayflip.storage.database import Database

MAX_TARGETS = 200


@dataclass(frozen=True)
class Destination:
    """What sending to a target takes. It is never shown."""

    url: str = field(repr=False)
    secret: str = field(repr=False)
    format: Format


def add(database: Database, settings: TargetSettings, actor: str) -> NewTarget:
    row = settings.model_dump() | {
        "id": secrets.token_hex(4),
        "secret": f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        "created_at": datetime.now(UTC),
    }
    target = NewTarget.model_validate(row)
    with database.write() as connection:
        queries.insert(connection, tables.alert_targets, [row])
        if len(targets_in(connection)) > MAX_TARGETS:
            raise ConflictError(f"There are {MAX_TARGETS} targets already; remove one first.")
        queries.put_on_record(connection, actor, "add_target", {"detail": _label(target)})
    return target


def all_targets(database: Database) -> list[Target]:
    with database.connect() as connection:
        return targets_in(connection)


def targets_in(connection: Connection) -> list[Target]:
    return [Target.model_validate(row._asdict()) for row in outbox.targets(connection)]


def find(database: Database, target_id: str) -> tuple[Target, Destination]:
    with database.connect() as connection:
        row = outbox.target(connection, target_id)
    if row is None:
        raise NotFoundError("There is no such target; GET /alerts/targets lists them.", "target")
    return Target.model_validate(row._asdict()), Destination(row.url, row.secret, row.format)


def remove(database: Database, target: Target, actor: str) -> None:
    """Its alerts go with it, sent or not."""
    with database.write() as connection:
        outbox.remove_target(connection, target.id)
        queries.put_on_record(connection, actor, "remove_target", {"detail": _label(target)})


def _label(target: Target) -> str:
    return f"{target.name} ({target.id})"
