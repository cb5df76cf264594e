"""What the daemon is compared with. Each reads a topic, and prints its records per CPU second.

    python benchmarks/daemon_peers.py msgspec|quix BROKER TOPIC SKIP COUNT

The clock starts after SKIP records, so start-up is left out, as it is for the daemon.
"""

import asyncio
import sys
import tempfile
import time
import uuid


class Meter:
    def __init__(self, skip, count):
        self.seen, self._skip, self._end = 0, skip, skip + count
        self._start = None

    def add(self, records):
        """True once the last record is in."""
        self.seen += records
        if self._start is None and self.seen >= self._skip:
            self._start = (self.seen, time.process_time())
        if self.seen >= self._end:
            print((self.seen - self._start[0]) / (time.process_time() - self._start[1]), flush=True)
        return self.seen >= self._end


async def bare(broker, topic, meter):
    """An aiokafka loop that only decodes, with the daemon's fetch size."""
    import msgspec
    from aiokafka import AIOKafkaConsumer

    decode = msgspec.json.Decoder().decode
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=broker, auto_offset_reset="earliest", max_partition_fetch_bytes=4 << 20
    ) as consumer:
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    decode(record.value)
                if meter.add(len(records)):
                    return


def quix(broker, topic, meter):
    """Quix Streams, exactly once, updating river's EmpiricalPrecision.

    The model is never asked for a score and never saved, which favours the peer.
    """
    from quixstreams import Application
    from river.covariance import EmpiricalPrecision

    model = EmpiricalPrecision()

    def learn(record):
        model.update(record["values"])
        if meter.add(1):
            app.stop()

    with tempfile.TemporaryDirectory() as state:
        app = Application(
            broker_address=broker,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=state,
            loglevel="ERROR",
        )
        app.dataframe(app.topic(topic)).update(learn)
        app.run()


if __name__ == "__main__":
    peer, broker, topic, skip, count = sys.argv[1:]
    meter = Meter(int(skip), int(count))
    if peer == "quix":
        quix(broker, topic, meter)
    else:
        asyncio.run(bare(broker, topic, meter))
