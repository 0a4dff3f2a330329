"""`dayflip simulate`."""

from collections.abc import Callable
from typing import Any, get_args

import click
import numpy as np

from dayflip.cli.file_options import server_options
from dayflip.cli.knobs import MARKETS, build, knob_options
from dayflip.cli.replay_options import read_replay, replay_options
from dayflip.cli.study_options import switching_options
from dayflip.design.setup import Design
from dayflip_sim import traffic
from dayflip_sim.environments.base import Truth


@click.group("simulate")
def command() -> None:
    """Play a simulated market against a running server, and print the estimate beside the truth."""


def run_options(days: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        options: list[Callable[..., Any]] = [
            click.option("--days", type=click.IntRange(1, 10_000), default=days, show_default=True),
            click.option("--seed", type=click.IntRange(0, 2**63), default=0, show_default=True),
            click.option("--id", "id_", help="The new experiment's name.  [default: the market's]"),
            click.option(
                "--design", type=click.Choice(get_args(Design)), default="tmdp", show_default=True
            ),
            click.option(
                "--pace",
                type=click.FloatRange(0, 3600),
                default=0,
                help="Seconds for each day, to watch it on the dashboard.",
            ),
            switching_options,
            server_options,
        ]
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def add_market(name: str) -> None:
    kind, about = MARKETS[name]

    @command.command(name, short_help=about, help=f"{about}.", params=knob_options(kind))
    @run_options(days=50)
    def simulate(
        days: int,
        seed: int,
        id_: str | None,
        design: Design,
        pace: float,
        period: str,
        carryover: str,
        url: str | None,
        key: str | None,
        **knobs: str,
    ) -> None:
        market = build(kind, knobs)
        with traffic.connect(url, key) as client:
            options = {"id": id_, "design": design, "period": period, "carryover": carryover}
            run = traffic.start(client, name, market, days, seed, **options)
            traffic.play([run], days, pace)
            traffic.print_results([(run.result(), market.truth())])


for market_name in MARKETS:
    add_market(market_name)


@command.command("replay", short_help="Your own series, with a known lift")
@run_options(days=28)
@replay_options
def replay(
    seed: int,
    id_: str | None,
    design: Design,
    pace: float,
    url: str | None,
    key: str | None,
    **values: Any,
) -> None:
    """Play a stretch of the real series in FILE with a known lift. The seed picks the stretch.

    FILE is CSV, Parquet or xlsx with one row a step: a timestamp, the reward, then any covariates.
    """
    real = read_replay(**values)
    first = real.start(np.random.default_rng(seed))
    settings = real.config.model_dump(mode="json") | {"id": id_, "seed": seed, "design": design}
    with traffic.connect(url, key) as client:
        run = traffic.Traffic(client, traffic.create(client, "replay", settings), real.dates(first))
        for market in real.series:
            if history := real.before(first, market):
                client.add_history(run.id, history, market)
        click.echo(f"Playing {real.days} days from {first}.")
        traffic.play([run], real.days, pace)
        traffic.print_results([(run.result(), Truth(real.lift))], relative=True)
