import sqlite3
from contextlib import closing

import pytest

from seatrial_agent.spool import Spool
from seatrial_analysis.errors import InputError
from seatrial_proto.v1.agent_pb2 import Report


def test_what_is_not_acknowledged_survives_a_restart_and_no_number_is_used_twice(tmp_path):
    with closing(Spool(tmp_path / "spool.db")) as first:
        for assignment in (1, 2, 3):
            first.append(Report(assignment=assignment))
        first.acknowledge(first.pending[0].sequence)

    with closing(Spool(tmp_path / "spool.db")) as second:
        assert (second.id, list(second.pending)) == (first.id, list(first.pending))
        second.acknowledge(second.pending[-1].sequence)
    with closing(Spool(tmp_path / "spool.db")) as third:
        third.append(Report())
        assert [report.sequence > first.pending[-1].sequence for report in third.pending] == [True]


def test_a_damaged_spool_is_set_aside_and_a_newer_one_refused(tmp_path):
    path = tmp_path / "spool.db"
    path.write_bytes(b"not a database" * 100)
    Spool(path).close()
    assert len(list(tmp_path.glob("*.damaged-*"))) == 1

    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer release"):
        Spool(path)
