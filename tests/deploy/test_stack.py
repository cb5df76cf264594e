"""The Compose stack as plain processes, with its own config files. Only addresses and waits differ."""

import json
import math
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from monitor import plant
from tests.support.daemon import Running, kafka_section
from tests.support.needs import ROOT, free_port, program
from tests.support.operators import Server, alertmanager, eventually, get

DEPLOY = ROOT / "deploy"


def adapted(name, replacements):
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


@contextmanager
def script(name, *arguments, stdout=None):
    with subprocess.Popen([sys.executable, DEPLOY / "compose" / name, *arguments], stdout=stdout) as process:
        try:
            yield process
        finally:
            process.kill()


def monitor_config(folder, kafka, port, manager):
    text = adapted(
        "compose/monitor.toml",
        {
            "[kafka]": f'[kafka]\ngroup_id = "{kafka["group_id"]}"\nalerts_topic = "{kafka["alerts_topic"]}"',
            "kafka:19092": kafka["bootstrap_servers"],
            "plant.measurements": kafka["topics"][0],
            "0.0.0.0:9464": f"127.0.0.1:{port}",
            'alertmanager:9093"]': f'{manager.address}"]\nresend_interval = "1s"',
        },
    )
    (folder / "monitor.toml").write_text(text)
    return folder / "monitor.toml"


def prometheus(folder, port, manager):
    replacements = {
        "15s": "250ms",
        "- rules.yml": f"- {DEPLOY}/prometheus/rules.yml",
        "alertmanager:9093": manager.address,
        "monitor:9464": f"127.0.0.1:{port}",
    }
    (folder / "prometheus.yml").write_text(adapted("prometheus/prometheus.yml", replacements))
    options = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/prometheus")
    return Server(folder, program("prometheus"), *options)


def dashboard_queries():
    """Of every panel, annotation and variable, with values for the variables."""
    for path in sorted((DEPLOY / "grafana/dashboards").glob("*.json")):
        dashboard = json.loads(path.read_text(encoding="utf-8"))
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
        queries += [annotation["expr"] for annotation in dashboard["annotations"]["list"]]
        for variable in dashboard["templating"]["list"]:
            if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
                queries.append(found[1])
        for query in queries:
            # A panel that falls back on zero would return data even with a misspelt metric.
            query = re.sub(r" or (on \(\) )?vector\(0\)", "", query)
            yield (
                query.replace("$job", "monitor")
                .replace("$stream", "column-1")
                .replace("$tag", "top_temp_c")
                .replace("$__rate_interval", "1m")
            )


async def has_data(server, query):
    now = time.time()
    answer = await get(f"{server.url}/api/v1/query_range", query=query, start=now - 60, end=now, step="250ms")
    assert answer["status"] == "success", (query, answer)
    return any(
        math.isfinite(float(value)) for found in answer["data"]["result"] for _, value in found["values"]
    )


async def test_a_fault_pages_shows_in_every_panel_survives_an_alertmanager_restart_and_resolves(
    broker, tmp_path
):
    kafka = await kafka_section(broker, partitions=2)
    interval = timedelta(seconds=0.5)
    columns = plant.Plant(2, start=datetime.now(UTC) - 1000 * interval, interval=interval)
    port, pager_port, pages = free_port(), free_port(), tmp_path / "pages"
    hurried = {
        "pager:8080": f"127.0.0.1:{pager_port}",
        "wait: 10s": "wait: 0s",
        "interval: 1m": "interval: 500ms",
    }
    manager = alertmanager(tmp_path, adapted("alertmanager/alertmanager.yml", hurried))

    async def produce(steps):
        messages = [(name.encode(), body) for name, body in columns.advance(steps).messages()]
        garbled = re.sub(rb'"purity_pct":[\d.]+', b'"purity_pct":"?"', messages[-1][1])
        await broker.produce(kafka["topics"][0], [*messages[:-1], (messages[-1][0], garbled), (b"x", b"{")])

    def paged(status):
        return re.search(
            rf"^control-room: {status} PlantProcess: .*top_temp_c", pages.read_text(), re.MULTILINE
        )

    def alerts():
        return get(f"{manager.url}/api/v2/alerts", filter=['stream="column-1"', 'kind="process"'])

    with (
        pages.open("w") as output,
        script("pager.py", "127.0.0.1", str(pager_port), stdout=output),
        Running(monitor_config(tmp_path, kafka, port, manager)) as daemon,
    ):
        async with prometheus(tmp_path, port, manager) as server:
            async with manager:
                await daemon.ready()
                await produce(plant.FIRST_FAULT + 60)
                await eventually(lambda: paged("firing"))
                [before] = await alerts()

            await eventually(lambda: has_data(server, "monitor_route_failing == 1"))
            await produce(20)
            queries = list(dashboard_queries())
            assert len(queries) > 40
            await eventually(lambda: has_data(server, "rate(monitor_records_total[1m]) > 0"))
            for query in queries:
                await eventually(lambda query=query: has_data(server, query), what=query)
            rules = (DEPLOY / "prometheus/rules.yml").read_text()
            for metric in set(re.findall(r"monitor_\w+", rules)):
                assert await has_data(server, metric), metric

            pages_before = pages.read_text()
            async with manager:
                [after] = await eventually(alerts)
                assert (after["fingerprint"], after["startsAt"]) == (
                    before["fingerprint"],
                    before["startsAt"],
                )
                await eventually(lambda: pages.read_text() != pages_before)  # it has forgotten that it paged
                assert not paged("resolved")
                await produce(250)
                await eventually(lambda: paged("resolved"))
        assert daemon.terminate() == 0, daemon.log


async def test_the_plant_produces_keyed_records_up_to_the_present(broker):
    [topic] = (await kafka_section(broker))["topics"]
    with script("plant.py", broker.address, topic, "--interval", "0.02"):
        records = await broker.wait_for(topic, lambda records: len(records) > 4 * 610)
    last = json.loads(records[-1].value)
    assert records[-1].key.decode() == last["stream"]
    assert 0 <= records[-1].timestamp / 1000 - datetime.fromisoformat(last["time"]).timestamp() < 30
