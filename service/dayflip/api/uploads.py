"""The files in a request: its whole body, or the parts of a form."""

from typing import NamedTuple

from fastapi import Request
from starlette.datastructures import UploadFile

from dayflip.errors import InvalidError

BINARY = {"type": "string", "format": "binary"}
FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": BINARY, "covariate_table": BINARY},
    "additionalProperties": False,
}
TABLES_BODY = {
    "requestBody": {
        "required": True,
        "description": "The file itself: CSV, Parquet, xlsx or JSON. To add a second table of"
        " covariates, send both as a form.",
        "content": {
            "application/octet-stream": {"schema": BINARY},
            "multipart/form-data": {"schema": FORM},
        },
    }
}


class Upload(NamedTuple):
    file: bytes
    covariate_table: bytes | None = None


async def uploaded(request: Request) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Upload(await request.body())
    async with request.form(max_files=len(Upload._fields)) as form:
        files = {k: await part.read() for k, part in form.items() if isinstance(part, UploadFile)}
        if "file" not in files or len(files) < len(form) or not {*files} <= {*Upload._fields}:
            raise InvalidError(
                "A form holds the files `file` and, if there is one, `covariate_table`. Options go"
                " in the query string.",
                "file",
            )
    return Upload(**files)
