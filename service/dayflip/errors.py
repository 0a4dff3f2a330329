"""The errors that a user can cause or must act on, through any way in."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self


class DayflipError(Exception):
    """`detail` names the cause and the fix; `field` is the input at fault, where there is one."""

    status: ClassVar[int] = 400
    title: ClassVar[str] = "Bad request"

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field


class NotFoundError(DayflipError):
    status = 404
    title = "Not found"


class ConflictError(DayflipError):
    status = 409
    title = "Conflict with what is stored"


class TooLargeError(DayflipError):
    status = 413
    title = "Past a limit of size"


class InvalidError(DayflipError, ValueError):
    status = 422
    title = "Invalid input"

    @classmethod
    def of(cls, faults: Sequence[Mapping[str, Any]]) -> Self:
        """From a pydantic error's `errors()`, without their input, which may hold a seed."""
        fields = [".".join(map(str, _place_of(fault))) for fault in faults[:5]]
        causes = [
            f"{field or 'The input'}: {fault['msg'].removeprefix('Value error, ')}."
            for field, fault in zip(fields, faults, strict=False)
        ]
        return cls(" ".join(causes), fields[0] or None)


def _place_of(fault: Mapping[str, Any]) -> Sequence[object]:
    """A check on a whole model has no place of its own, but its error may name a field."""
    named = getattr(fault.get("ctx", {}).get("error"), "field", None)
    return fault["loc"] or [named or ""]


class UnauthorizedError(DayflipError):
    status = 401
    title = "A valid key is needed"


class ForbiddenError(DayflipError):
    status = 403
    title = "Not allowed"


class RateLimitedError(DayflipError):
    status = 429
    title = "Too many requests"


class UnavailableError(DayflipError):
    status = 503
    title = "Unavailable for now"


def listed(names: list[str], most: int = 8) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
