"""`GET /key`."""

from dayflip.api.access import LOCAL
from dayflip.api.routing import Reader, new_router, open_to_limited_keys
from dayflip.fields import Record
from dayflip.storage.keys import Scope

router = new_router("operations")


class KeyInfo(Record):
    name: str
    """As the audit trail gives it."""
    scope: Scope
    experiments: list[str] | None
    """Those that the key is limited to; null if it covers all."""
    keyless: bool
    """The server has no keys yet, so any caller on its own machine may do anything."""


@router.get("/key")
@open_to_limited_keys
async def own_key(caller: Reader) -> KeyInfo:
    """What the caller's own key may do."""
    experiments = None if caller.experiments is None else sorted(caller.experiments)
    return KeyInfo(
        name=caller.name, scope=caller.scope, experiments=experiments, keyless=caller is LOCAL
    )
