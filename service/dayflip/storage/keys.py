"""API keys. Only a hash is kept; with 256 random bits behind it, a fast one is enough."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from dayflip.errors import NotFoundError
from dayflip.storage import queries
from dayflip.storage.database import Database
from dayflip.storage.tables import api_keys

Scope = Literal["read", "write", "admin"]
SCOPES: tuple[Scope, ...] = ("read", "write", "admin")
"""Each includes those before it."""


class Key(NamedTuple):
    id: str
    name: str
    scope: Scope
    digest: bytes
    created_at: datetime
    revoked_at: datetime | None
    experiments: list[str] | None
    """Those that it is limited to, if it is."""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id})"

    @property
    def rights(self) -> str:
        return f"{self.scope} on {', '.join(self.experiments)}" if self.experiments else self.scope


def digest_of(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def create_key(
    database: Database, name: str, scope: Scope, actor: str, experiments: Collection[str] = ()
) -> tuple[Key, str]:
    """The stored key, and its token, which cannot be had again."""
    token = f"dayflip_{secrets.token_urlsafe(32)}"
    digest, limits = digest_of(token.encode()), sorted(set(experiments)) or None
    key = Key(secrets.token_hex(4), name, scope, digest, datetime.now(UTC), None, limits)
    with database.write() as connection:
        queries.insert(connection, api_keys, [key._asdict()])
        queries.put_on_record(
            connection, actor, "create_key", {"detail": f"{key.label}: {key.rights}"}
        )
    return key, token


def list_keys(database: Database) -> list[Key]:
    with database.connect() as connection:
        return [Key(*row) for row in queries.all_keys(connection)]


def revoke_key(database: Database, key_id: str, actor: str) -> Key:
    with database.write() as connection:
        row = queries.revoke_key(connection, key_id)
        if row is None:
            raise NotFoundError("No key in use has that id; `dayflip keys list` shows them.")
        key = Key(*row)
        queries.put_on_record(connection, actor, "revoke_key", {"detail": key.label})
    return key
