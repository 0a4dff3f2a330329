"""The errors that a user can cause or must act on, through any way in."""

from typing import ClassVar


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
