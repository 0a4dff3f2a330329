"""Switchback experiments, for markets that cannot split their users."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dayflip.client import AsyncClient, Client
    from dayflip.planning.source import plan
    from dayflip.standalone.analyze import analyze

__all__ = ["AsyncClient", "Client", "analyze", "plan"]

# Each is imported when it is first used, so that a dispatcher's client does not load SciPy.
_HOMES = {
    "AsyncClient": "dayflip.client",
    "Client": "dayflip.client",
    "analyze": "dayflip.standalone.analyze",
    "plan": "dayflip.planning.source",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dayflip' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
