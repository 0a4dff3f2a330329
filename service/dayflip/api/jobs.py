"""What the routes for files hand to the helper process.

That process imports this module for its first job, so the web framework is kept out of it. A
worker imports it too, so each job loads its own libraries.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dayflip.errors import UnavailableError
from dayflip.tables.layout import MAX_CELLS, ExportOptions

if TYPE_CHECKING:
    from dayflip.experiments.records import Imported
    from dayflip.planning.goal import PlanOptions, PlanReply
    from dayflip.standalone.options import Options
    from dayflip.storage.database import Database

T = TypeVar("T")

MAX_MEMORY_GIB = 3
MAX_CPU_SECONDS = 180
MAX_PLAN_WORK = 350_000
"""Market-days replayed: a year of ten markets, or a minute or two."""


def import_days(open_database: Callable[[], "Database"], *arguments: Any) -> "Imported":
    from dayflip.experiments.importing import import_file

    with closing(open_database()) as database:
        return import_file(database, *arguments)


def export_days(
    open_database: Callable[[], "Database"], name: str, options: ExportOptions, to: Path
) -> None:
    from dayflip.experiments.exporting import export_file

    with closing(open_database()) as database:
        content = export_file(database, name, options)
    try:
        to.write_bytes(content)
    except OSError as error:
        raise UnavailableError(
            f"The server's temporary folder cannot take the export: {error.strerror}."
        ) from None


def plan(file: bytes, covariate_table: bytes | None, options: "PlanOptions") -> "PlanReply":
    from dayflip.planning.source import plan_source
    from dayflip.tables.sources import Source

    source = Source(file, options, max_cells=MAX_CELLS)
    return plan_source(source, options, covariate_table, max_work=MAX_PLAN_WORK)


def analyze(file: bytes, covariate_table: bytes | None, options: "Options", *, html: bool) -> str:
    from dayflip.standalone.analyze import analyze_table

    result = analyze_table(file, options, covariate_table, max_cells=MAX_CELLS)
    return result.to_html() if html else result.model_dump_json()


def capped(job: Callable[[], T]) -> T:
    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    with _limits():
        return job()


@contextmanager
def _limits() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    import resource

    data = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    caps = {
        resource.RLIMIT_DATA: data + MAX_MEMORY_GIB * 2**30,
        resource.RLIMIT_CPU: int(sum(os.times()[:2])) + MAX_CPU_SECONDS,
        resource.RLIMIT_CORE: 0,
    }
    before = {kind: resource.getrlimit(kind) for kind in caps}
    for kind, (soft, hard) in before.items():
        if soft == resource.RLIM_INFINITY or soft > caps[kind]:
            resource.setrlimit(kind, (caps[kind], hard))
    try:
        yield
    finally:
        for kind, limits in before.items():
            resource.setrlimit(kind, limits)
