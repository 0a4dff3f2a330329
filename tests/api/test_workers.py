"""A worker's caches and pools."""

import asyncio
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from dayflip.api import cache as cache_module
from dayflip.api import service
from dayflip.api.cache import Cache
from dayflip.api.pools import Budget, Processes, Threads
from dayflip.errors import UnavailableError
from dayflip.experiments import lifecycle, observing, reading
from dayflip.experiments.records import Page
from dayflip.storage.database import Database
from tests.markets import assert_problem, columns, day, play, settings
from tests.servers import ThreadServer


class Source:
    """Gives 1, 2, 3… and fails when told to."""

    loads, failing = 0, False

    async def load(self):
        self.loads += 1
        value = self.loads
        await asyncio.sleep(0)
        if self.failing:
            raise UnavailableError("down")
        return value


def test_a_value_is_loaded_once_until_it_is_old_forgotten_or_not_good_enough():
    async def run():
        cache, source = Cache(10, lambda _: 1), Source()
        assert await asyncio.gather(*(cache.get("a", 60, source.load) for _ in "123")) == [1] * 3
        assert await cache.get("a", 0, source.load) == 2
        assert await cache.get("a", 60, source.load, lambda value: value > 2) == 3
        cache.forget("a")
        source.failing = True
        with pytest.raises(UnavailableError):
            await cache.get("a", 60, source.load)
        source.failing = False
        assert await cache.get("a", 60, source.load) == 5

    asyncio.run(run())


def test_one_query_renews_the_experiments_that_have_not_changed(server, monkeypatch):
    names, loads, load = ["first", "same", "stopped"], [], reading.experiment
    for name in names:
        server.client.create(settings(name))
        server.client.experiment(name)
    with closing(Database(server.database_url)) as elsewhere:
        lifecycle.stop(elsewhere, "stopped", "another worker")
    monkeypatch.setattr(
        reading, "experiment", lambda *given: loads.append(given[1]) or load(*given)
    )
    # Every value ages by an hour, and nothing more while the test runs.
    later = time.monotonic() + 3600
    for module in (cache_module, service):
        monkeypatch.setattr(module, "monotonic", lambda: later)
    statuses = [server.client.experiment(name).status for name in names]
    assert (statuses, loads) == (["running", "running", "stopped"], ["first", "stopped"])


def test_the_cache_keeps_to_its_budget_and_still_holds_an_outsize_value():
    async def run():
        cache, source = Cache(10, lambda value: 1000 if value == 6 else 4), Source()
        assert [await cache.get(key, 60, source.load) for key in "abcdd"] == [1, 2, 3, 4, 4]
        assert [await cache.get(key, 60, source.load) for key in "axx"] == [5, 6, 6]

    asyncio.run(run())


@pytest.mark.parametrize("brief", [False, True])
def test_a_job_that_has_waited_too_long_is_refused(brief):
    async def run():
        pool, release = Threads("test", 1, patience=0.5, brief=brief), Event()
        started, waiting = (asyncio.create_task(pool.run(release.wait, 30)) for _ in "12")
        with pytest.raises(UnavailableError):
            await waiting
        release.set()
        [outcome] = await asyncio.gather(started, return_exceptions=True)
        pool.close()
        assert isinstance(outcome, UnavailableError) if brief else outcome is True

    asyncio.run(run())


def test_jobs_wait_for_room_in_a_budget():
    async def run():
        budget, running, seen = Budget(10, patience=60), [], []

        async def job(size):
            async with budget.share(size):
                running.append(size)
                seen.append(sum(running))
                await asyncio.sleep(0)
                running.remove(size)

        await asyncio.gather(*map(job, [6, 10, 4, 6, 6, 10]))
        assert (len(seen), max(seen)) == (6, 10)

    asyncio.run(run())


def test_a_large_batch_keeps_out_another_but_not_the_daily_loop(sqlite_url, monkeypatch):
    release, started, record = Event(), Event(), observing.record

    def stuck(*arguments, **options):
        if options.get("kind") == "history":
            started.set()
            assert release.wait(60)
        return record(*arguments, **options)

    monkeypatch.setattr(observing, "record", stuck)
    path = "/experiments/pricing/history"
    small = json.dumps({"days": [{"day": str(day(-1)), "trajectory": columns(0)}]})
    large = small.ljust(5 * service.MIB)
    server = ThreadServer(sqlite_url, database_timeout=0.5)
    with closing(server), ThreadPoolExecutor(1) as pool:
        server.client.create(settings())
        first = pool.submit(server.http.post, path, content=large)
        assert started.wait(60)
        assert_problem(server.http.post(path, content=large), 503)
        play(server.client, [0])
        release.set()
        assert first.result().json()["stored"] == 1
        assert server.http.post(path, content=large).json()["unchanged"] == 1


def test_heavy_work_runs_elsewhere_is_bounded_and_survives_a_death():
    async def run(heavy):
        with pytest.raises(UnavailableError, match="died"):
            await heavy.run(os._exit, 1)
        jobs = [heavy.run(os.getpid) for _ in range(5)]
        *pids, refused = await asyncio.gather(*jobs, return_exceptions=True)
        assert all(isinstance(pid, int) and pid != os.getpid() for pid in pids)
        assert isinstance(refused, UnavailableError)

    class LikeWindows(asyncio.SelectorEventLoop):
        """The loop that uvicorn gives each of several workers there."""

        async def subprocess_exec(self, *arguments, **options):
            raise NotImplementedError

    with closing(Processes()) as heavy, asyncio.Runner(loop_factory=LikeWindows) as runner:
        runner.run(run(heavy))


def test_analyses_that_hang_hold_up_neither_assign_nor_observe(server, monkeypatch):
    release, started, snapshot = Event(), Event(), reading.snapshot

    def stuck(*arguments):
        started.set()
        assert release.wait(60)
        return snapshot(*arguments)

    monkeypatch.setattr(reading, "snapshot", stuck)
    names = [f"e{number}" for number in range(8)]
    for name in names:
        server.client.create(settings(name))
    with ThreadPoolExecutor(len(names)) as pool:
        results = [pool.submit(server.client.ate, name) for name in names]
        assert started.wait(60)
        play(server.client, [0, 1], names[0])
        assert not any(result.done() for result in results)
        release.set()
    assert [result.result().experiment for result in results] == names


def test_one_version_is_analysed_once_until_it_grows_old(server, monkeypatch):
    loads, snapshot = [], reading.snapshot
    monkeypatch.setattr(reading, "snapshot", lambda *given: loads.append(1) or snapshot(*given))
    client = server.client
    client.create(settings())
    client.ate("pricing"), client.ate("pricing", 0.9), client.ledger("pricing")
    assert len(loads) == 1
    client.assign("pricing", day(0))
    assert client.ate("pricing").days.pending == 1
    monkeypatch.setattr(service, "ANALYSIS_LIFE", 0)
    client.ate("pricing")
    assert len(loads) == 3


@pytest.mark.parametrize("path", ["/ate?experiment=pricing", "/experiments/pricing/days"])
@pytest.mark.parametrize("fault", [lambda *_: {}["private"], lambda *_: Page(total="private")])
def test_a_fault_of_our_own_is_a_500_that_tells_nothing(server, monkeypatch, path, fault):
    server.client.create(settings())
    monkeypatch.setattr(reading, "snapshot", fault)
    reply = server.http.get(path)
    assert_problem(reply, 500)
    assert "private" not in reply.text
