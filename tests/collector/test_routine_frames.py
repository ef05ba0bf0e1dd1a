import asyncio
from contextlib import closing

from seatrial_collector.store.opening import connect_writer
from seatrial_collector.store.routine import TIERS, RoutineFrames
from seatrial_collector.store.writer import Writer

DAY_S = 86_400


def kept(path, limit_bytes, times_at, frame=b"x" * 60):
    """By tier, the times of the frames that are left."""
    connection = connect_writer(path)

    async def fill(writer):
        frames, running = RoutineFrames(writer, limit_bytes), asyncio.create_task(writer.run())
        for at in times_at:
            frames.add("n1", at, frame, lambda: frame)
        frames.trim(times_at[-1])
        await writer.committed()
        running.cancel()

    with closing(Writer(connection)) as writer:
        asyncio.run(fill(writer))
        return [[at for (at,) in connection.execute(f"SELECT received_at FROM {t.table}")] for t in TIERS]


def test_older_telemetry_is_thinner(tmp_path):
    end_at = 20 * DAY_S

    tiers = kept(tmp_path / "db", 1 << 30, range(0, end_at + 1, 30))

    spans = [(end_at - times[0], times[1] - times[0]) for times in tiers]
    assert spans == [(DAY_S / 4, 30), (14 * DAY_S, 60), (20 * DAY_S, 900)]


def test_the_newest_that_fit_the_limit_are_kept(tmp_path):
    tiers = kept(tmp_path / "db", 10_000, range(DAY_S + 1))

    assert 100 * sum(map(len, tiers)) == 10_000
    assert [times[-1] for times in tiers] == [DAY_S] * 3
