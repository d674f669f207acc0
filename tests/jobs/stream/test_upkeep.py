"""Compaction and retention inside the running job."""

import time

from fraud_ip.query.audit import audit

QUICK = {"compaction.enabled": "true", "compaction.delay": "1ms", "compaction.grace": "500ms"}


def test_closed_hours_become_one_file_with_their_late_rows_and_the_audit_stays_clean(pipeline):
    def files():
        return [len(list(pipeline.output.glob(f"{t}/*/*/*"))) for t in ("iprecords", "fraudips")]

    pipeline.send(30)
    pipeline.catch_up({"batch.max.records": 10})
    assert min(files()) >= 3
    with pipeline.running(QUICK | {"compaction.grace": "1h"}) as job:
        job.wait(lambda: pipeline.state().replacements)
        pipeline.send(9)
        job.catch_up()
        assert audit(pipeline.settings()).damage == []
    with pipeline.running(QUICK) as job:
        job.wait(lambda: files() == [1, 1] and not list(pipeline.output.glob("_compacted/*")))
    pipeline.assert_exactly_once()
    assert audit(pipeline.settings()).damage == []


def test_each_table_keeps_rows_for_its_own_retention_and_the_audit_stays_clean(pipeline):
    pipeline.send(9)
    pipeline.send(pipeline.lines(9, when=time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())))
    pipeline.catch_up()
    with pipeline.running({"retention.iprecords": "2h"}) as job:
        job.wait(lambda: not list(pipeline.output.glob("iprecords/dt=2024-03-05")))
    assert sorted(row["record"].encode() for row in pipeline.rows("iprecords")) == sorted(
        value for *_, value in pipeline.sent[9:]
    )
    assert len(pipeline.rows("fraudips")) == 6
    result = audit(pipeline.settings())
    assert not result.damage and "compared with 18 offsets that Kafka still has" in result.notes
