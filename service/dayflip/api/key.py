"""`GET /key`."""

from dayflip.api.access import LOCAL
from dayflip.api.routing import Reader, new_router, open_to_limited_keys
from dayflip.experiments.records import KeyInfo

router = new_router("operations")


@router.get("/key")
@open_to_limited_keys
async def own_key(caller: Reader) -> KeyInfo:
    """What the caller's own key may do."""
    experiments = None if caller.experiments is None else sorted(caller.experiments)
    return KeyInfo(
        name=caller.name, scope=caller.scope, experiments=experiments, keyless=caller is LOCAL
    )
