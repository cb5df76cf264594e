"""The deployment files, each put to the tool that reads it."""

import json
import re
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from monitor.config.settings import load_settings
from tests.support.needs import ROOT, program, unavailable

DEPLOY = ROOT / "deploy"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prometheus_takes_the_config_and_every_rule_fires_when_it_should():
    run(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run(program("promtool"), "test", "rules", DEPLOY / "prometheus/rules.test.yml")
    rules = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/rules.yml").read_text())
    tested = re.findall(r"Monitor\w+", (DEPLOY / "prometheus/rules.test.yml").read_text())
    assert set(rules) == set(tested)


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=PlantProcess kind=process", "control-room"),
        ("alertname=PlantDrift kind=drift", "engineers"),
        ("alertname=MonitorDown", "platform"),
    ],
)
def test_alertmanager_takes_the_example_and_routes_by_it(labels, receiver):
    config = DEPLOY / "alertmanager/alertmanager.yml"
    run(program("amtool"), "check-config", config)
    routed = run(program("amtool"), "config", "routes", "test", f"--config.file={config}", *labels.split())
    assert routed.strip() == receiver


def compose():
    if shutil.which("docker") and subprocess.run(["docker", "compose"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    return [shutil.which("docker-compose") or unavailable("Docker Compose is not installed")]


def test_the_compose_stack_is_valid_and_stays_on_loopback():
    stack = json.loads(run(*compose(), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"))
    services = stack["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [volume for service in services for volume in service.get("volumes", ())]
    assert all((DEPLOY / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_the_kubernetes_manifests_fit_the_api_schema():
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes/monitor.yaml").read_text()):
        assert kubernetes_validate.validate(resource, "1.33", strict=True)
    assert load_settings(DEPLOY / "kubernetes/monitor.toml").http.port == 9464


def test_the_pods_start_from_the_images_compiled_code_and_admit_only_named_clients():
    manifests = yaml.safe_load_all((DEPLOY / "kubernetes/monitor.yaml").read_text())
    kinds = {resource["kind"]: resource["spec"] for resource in manifests}
    pod, policy = kinds["Deployment"]["template"], kinds["NetworkPolicy"]
    (copier,), (daemon,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    cache = re.search(r"NUMBA_CACHE_DIR=(\S+)", (DEPLOY / "Dockerfile").read_text())[1]
    (filled,) = copier["volumeMounts"]
    assert copier["command"][-2:] == [f"{cache}/.", filled["mountPath"]]
    assert {"name": filled["name"], "mountPath": cache} in daemon["volumeMounts"]
    assert policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    assert all(peer["podSelector"]["matchLabels"] for rule in policy["ingress"] for peer in rule["from"])


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/canonical-monitor.service").read_text()
    installed = tmp_path / "canonical-monitor.service"
    installed.write_text(unit.replace("/opt/canonical-monitor/bin/monitor", sys.executable))
    verified = subprocess.run(
        [program("systemd-analyze"), "verify", installed], capture_output=True, text=True
    )
    assert (verified.returncode, installed.name in verified.stderr) == (0, False), verified.stderr
