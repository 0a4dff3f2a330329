"""JSON files: a record on each line, a list of records, or a layout of pandas' `to_json`."""

import io
import re
from typing import Any

import orjson
import polars as pl

from dayflip.errors import InvalidError
from dayflip.tables.cells import Cells, check_size, from_objects

STARTS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
TIME_AS_KEY = re.compile(r"\d{9,}|\d{4}-\d\d-\d\d.*")


def json_cells(text: str, max_cells: float) -> Cells:
    # Two objects on lines of their own are no single document.
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        lines = pl.scan_ndjson(io.BytesIO(text.encode()), infer_schema_length=None)
        cells = Cells(
            "JSON Lines",
            lines.collect_schema().names(),
            lambda index: lines.select(pl.nth(index)).collect().to_series(),
            range(1, lines.select(pl.len()).collect().item() + 1),
        )
    else:
        columns = _columns(orjson.loads(text), max_cells)
        values = list(columns.values())
        if len(heights := set(map(len, values))) > 1:
            raise InvalidError("The file's lists of values are not all of one length.")
        rows = range(1, max(heights, default=0) + 1)
        cells = Cells("JSON", list(columns), lambda index: from_objects(values[index]), rows)
    check_size(len(cells.rows), len(cells.names), max_cells)
    # pandas writes a local time as the Unix time of that hour in UTC. It leaves no space after a
    # colon, so a file that does is from another writer.
    return cells if re.search(r'":\s', text[:1000]) else cells._replace(zone_in_doubt=cells.names)


def _columns(document: Any, max_cells: float) -> dict[str, list[Any]]:
    def of_records(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for record in records for name in record)
        check_size(len(records), len(names), max_cells)
        return {name: [record.get(name) for record in records] for name in names}

    def all_are(kind: type, values: Any) -> bool:
        return isinstance(values, list) and all(isinstance(value, kind) for value in values)

    records = document if isinstance(document, list) else document.get("data")
    if all_are(dict, records):
        return of_records(records)
    if isinstance(document, list):
        raise InvalidError("The file's list must hold only records, one for each row.")
    if all_are(list, records) and isinstance(names := document.get("columns"), list):
        rows = [dict(zip(map(str, names), row, strict=False)) for row in records]
        return _index(document.get("index")) | of_records(rows)
    values = list(document.values())
    if all_are(list, values):
        return dict(document)
    if not all_are(dict, values):
        return of_records([document])
    if len(document) > 1 and all(key[:1].isdigit() for key in document):
        return _index(list(document)) | of_records(values)
    keys = list(dict.fromkeys(key for column in values for key in column))
    check_size(len(keys), len(values), max_cells)
    return _index(keys) | {name: list(map(column.get, keys)) for name, column in document.items()}


def _index(keys: Any) -> dict[str, list[Any]]:
    """A frame's index is a column if it holds times."""
    timed = isinstance(keys, list) and keys and TIME_AS_KEY.fullmatch(str(keys[0]))
    return {"timestamp": keys} if timed else {}
