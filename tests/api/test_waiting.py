import asyncio
import time
from collections import namedtuple

from cukiln.api.watching import Watcher
from cukiln.app.service import Service
from cukiln.settings import Settings


def test_a_wait_ends_even_when_the_build_changes_just_as_the_time_runs_out(tmp_path):
    watcher = Watcher(Service.open(Settings(home=tmp_path)))
    build = namedtuple("Build", "seq version status created_at")(1, 1, "running", time.time())

    async def has_ended():
        waiting = asyncio.create_task(watcher.until_final(build, 0.01))
        await asyncio.sleep(0)
        (changed,) = watcher._waiting
        # A busy loop finds the change and the deadline both due in one turn.
        time.sleep(0.02)
        asyncio.get_running_loop().call_soon(changed.set_result, build)
        await asyncio.wait([waiting], timeout=10)
        return waiting.done()

    assert asyncio.run(has_ended())
