"""The one parser of JSON bodies, for the fast path and for FastAPI's routes."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from dayflip.errors import InvalidError, TooLargeError

MAX_CONTAINERS = 250_000
"""Arrays, objects and keys in a JSON body. Each costs a hundred times its bytes once parsed."""

_adapter = cache(TypeAdapter)


def parse_body(kind: Any, body: bytes, query: bytes = b"") -> Any:
    """The body as a value of the type `kind`, whatever `curl -d` has labelled it. Empty is null."""
    # Ignoring `?dry_run=true` or `?immediate=true` would do what the caller did not mean.
    if query:
        raise InvalidError("This route takes no query; put it in the JSON body.")
    if len(body) > MAX_CONTAINERS and sum(map(body.count, b"[{:")) > MAX_CONTAINERS:
        raise TooLargeError(
            f"The body has over {MAX_CONTAINERS} arrays, objects and keys; send it in parts."
        )
    try:
        # NaN gets through, so that validation can name the field that holds it.
        value = from_json(body) if body else None
    except ValueError as error:
        raise InvalidError(f"The body is not valid JSON: {error}.") from None
    return validated(kind, value)


def validated(kind: Any, value: Any) -> Any:
    try:
        return _adapter(kind).validator.validate_python(value)
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None
