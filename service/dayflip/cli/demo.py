"""`dayflip demo`."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

HOST, USUAL_PORT = "127.0.0.1", 8000
DAYS, PACE = 50, 0.5
STARTUP_SECONDS = 120

INTRODUCTION = f"""
Four simulated experiments each run for {DAYS} days, through the HTTP API:
  dispatch          A smarter way to match drivers to orders, on a city grid.
  unequal-variance  Treatment is four times as noisy, so it needs more days.
  hourly            A 5% lift that fades within an hour, switched hour by hour.
  daily             The same market and lift, switched by the day. It has to wait far longer.
"""


@click.command("demo")
@click.option(
    "--port", type=click.IntRange(1, 65535), help=f"[default: {USUAL_PORT}, or else a free one]"
)
@click.option("--fast", is_flag=True, help="Play at full speed.")
@click.option("--exit", "leave", is_flag=True, help="Stop the server when the days are played.")
@click.option("--seed", type=click.IntRange(0, 2**63), default=0, show_default=True)
def command(port: int | None, fast: bool, leave: bool, seed: int) -> None:
    """Start a server and play simulated experiments through it.

    The server has a temporary SQLite database of its own, which goes when the demo stops.
    """
    port = _free_port(port)
    url = f"http://{HOST}:{port}"
    click.echo("Starting a server on a temporary database ...")
    with suppress(KeyboardInterrupt), _server(port) as (server, log):
        # Imported while the server starts.
        from dayflip_sim import traffic
        from dayflip_sim.environments.binary import Binary
        from dayflip_sim.environments.carryover import CarryOver
        from dayflip_sim.environments.dispatch import Dispatch

        twin = CarryOver(lift=0.05, half_life=0.15, turns_at=4, day_sd=0.2)
        experiments = [
            ("dispatch", Dispatch(), {}),
            ("unequal-variance", Binary(delta=3), {}),
            ("hourly", twin, {"period": "1h", "carryover": "1h"}),
            ("daily", twin, {"carryover": "1h"}),
        ]
        _await(server, port, log)
        click.echo(f"Watch it at {click.style(url, bold=True)}")
        click.echo(INTRODUCTION, nl=False)
        with traffic.connect(url) as client, ThreadPoolExecutor(1) as background:
            truths = [background.submit(market.truth) for _, market, _ in experiments]
            runs = [
                traffic.start(client, name, market, DAYS, seed, **options)
                for name, market, options in experiments
            ]
            traffic.play(runs, DAYS, 0 if fast else PACE)
            results = [
                (run.result(), truth.result()) for run, truth in zip(runs, truths, strict=True)
            ]
        traffic.print_results(results)
        if not leave:
            click.echo(f"\nThe dashboard is still up at {url}")
            click.echo(f"The API is described at {url}/openapi.json")
            click.echo(f"Try: curl '{url}/ate?experiment=dispatch'")
            click.echo("Ctrl-C stops the server and deletes its data.")
            if server.wait():
                raise _stopped(log)


def _free_port(asked: int | None) -> int:
    try:
        return _probe(asked or USUAL_PORT)
    except OSError as error:
        if asked:
            raise click.ClickException(
                f"Cannot listen on port {asked} ({os.strerror(error.errno or 0)})."
                " Choose another, or leave --port out to get a free one."
            ) from None
    port = _probe(0)
    click.echo(f"Port {USUAL_PORT} is taken, so this demo uses {port}.")
    return port


def _probe(port: int) -> int:
    with socket.create_server((HOST, port)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _server(port: int) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    # SIGTERM must unwind as Ctrl-C does, or the server would outlive the demo.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="dayflip-demo-") as folder:
        log = Path(folder, "server.log")
        options = ["--port", str(port), "--database-url", "sqlite:///demo.db"]
        with log.open("wb") as output:
            server = subprocess.Popen(
                [sys.executable, "-m", "dayflip", "serve", *options],
                cwd=folder,
                stdout=output,
                stderr=output,
            )
        try:
            yield server, log
        finally:
            server.terminate()
            server.wait()
            signal.signal(signal.SIGTERM, before)


def _await(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.05)
    raise _stopped(log)


def _stopped(log: Path) -> click.ClickException:
    ending = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
    return click.ClickException(f"The server is not running. Its log ends:\n{ending}")
