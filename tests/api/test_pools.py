import asyncio
from contextlib import closing
from threading import Event, Semaphore

from dayflip.api.pools import Batches, Threads
from dayflip.errors import UnavailableError


def gather(patience, release_after):
    """Hold both threads with items 0 and 1, then queue 2 to 4. Item 3 is refused by the work."""
    batches, started, release = [], Semaphore(0), Event()

    def work(items):
        batches.append(items)
        started.release()
        release.wait(60)
        return [ValueError() if item == 3 else -item for item in items]

    async def run(lane):
        tasks = []
        for item in range(5):
            tasks.append(asyncio.create_task(lane.add(item)))
            await asyncio.to_thread(started.acquire, blocking=item < 2)
        await release_after(tasks[2:])
        release.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with closing(Threads("test", 3, patience)) as threads:
        return asyncio.run(run(Batches(threads, work))), batches


def test_items_that_queue_up_are_worked_together_with_outcomes_of_their_own():
    outcomes, batches = gather(60, lambda _: asyncio.sleep(0))
    assert sorted(item for batch in batches for item in batch) == list(range(5))
    assert len(batches) < 5
    assert isinstance(outcomes.pop(3), ValueError)
    assert outcomes == [0, -1, -2, -4]


def test_an_item_refused_for_waiting_is_never_worked():
    outcomes, batches = gather(1, asyncio.wait)
    assert (outcomes[:2], batches) == ([0, -1], [[0], [1]])
    assert [type(outcome) for outcome in outcomes[2:]] == [UnavailableError] * 3
