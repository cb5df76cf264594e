"""Produce the simulated plant's records to Kafka as time passes."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import typer
from aiokafka import AIOKafkaProducer

from monitor.plant import Plant

HEAD_START = 600  # steps sent at once, stamped in the past, so that the warm-up is over from the start


async def produce(servers: str, topic: str, interval: timedelta) -> None:
    start = datetime.now(UTC) - HEAD_START * interval
    plant = Plant(start=start, interval=interval)
    steps = 0
    async with AIOKafkaProducer(bootstrap_servers=servers, enable_idempotence=True) as producer:
        while True:
            due = int((time.time() - start.timestamp()) / interval.total_seconds())
            if due > steps:
                messages = plant.advance(due - steps).messages()
                await asyncio.gather(*[await producer.send(topic, v, key.encode()) for key, v in messages])
                steps = due
            await asyncio.sleep(interval.total_seconds())


def main(servers: str, topic: str, interval: float = 1.0) -> None:
    asyncio.run(produce(servers, topic, timedelta(seconds=interval)))


if __name__ == "__main__":
    typer.run(main)
