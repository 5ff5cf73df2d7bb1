"""deploy/ and /metrics, under a real Prometheus and its promtool."""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from canary.experiment import Experiment
from canned_server import command, text
from harness import DEADLINE, gate, wait_until
from metrics_test import address_of, scrape
from programs import installed

DEPLOY = Path(__file__).parents[3] / "deploy"
GRAFANA_VARIABLES = {"$instance": ".*", "$__rate_interval": "10m", "$__range": "1h"}


def promtool(*arguments, stdin=""):
    result = subprocess.run(
        [installed("PERCH_TEST_PROMETHEUS", "promtool"), *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    """Runs with deploy/'s files, at a quicker pace and with this daemon as its target."""

    def __init__(self, perch):
        directory = shutil.copytree(DEPLOY, perch.root / "deploy")
        config = directory / "prometheus.yml"
        settings = config.read_text().replace("127.0.0.1:7411", address_of(perch))
        config.write_text(settings.replace("15s", "1s"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.process = subprocess.Popen(
            [
                installed("PERCH_TEST_PROMETHEUS", "prometheus"),
                f"--config.file={config}",
                f"--storage.tsdb.path={directory}/data",
                f"--web.listen-address={self.address}",
            ]
        )

    def query(self, expression):
        """The samples that are numbers. None until it listens."""
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}"
        assert self.process.poll() is None
        with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=DEADLINE) as reply:
            samples = json.load(reply)["data"]["result"]
            return [sample for sample in samples if math.isfinite(float(sample["value"][1]))]

    def close(self):
        self.process.kill()
        self.process.wait()


def panel_queries():
    for panel in json.loads((DEPLOY / "grafana.json").read_text())["panels"]:
        for target in panel.get("targets", []):
            yield re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], target["expr"])


def test_promtool_accepts_the_metrics_the_config_and_the_alerts_cases(perch):
    perch.sh("echo hello")

    promtool("check", "metrics", stdin=scrape(perch).text)
    promtool("check", "config", DEPLOY / "prometheus.yml")
    promtool("test", "rules", DEPLOY / "alerts_test.yml")


def test_the_alerts_name_only_metrics_that_exist(perch):
    named = set(re.findall(r"\bperch_\w+", (DEPLOY / "alerts.yml").read_text()))

    assert named and named <= {series.partition("{")[0] for series in scrape(perch).samples}


def keep_busy(lab):
    perch = lab.perch
    lab.run(path="auto")
    lab.run(path="headroom")
    lab.run("--knowledge", "team")
    perch.error("show", "unknown")
    lab.install("flip-byte")
    lab.run(path="auto")
    lost = perch.start("--", "sh", "-c", gate("never"))
    perch.await_state(lost, "RUNNING")
    os.kill(perch.keepers(lost)[0], signal.SIGKILL)
    perch.wait(lost)


def test_every_panel_has_data_and_the_alerts_fire_when_prometheus_scrapes_a_busy_daemon(perch):
    with contextlib.closing(Experiment(perch)) as lab:
        lab.play("seq 1000 1999")
        source = command(perch.root / "source", {"search": text("")})
        perch.configure({"knowledge.team": {"kind": "memory", "purpose": "p", "command": source}})
        perch.ok("canary", "start", "--arms", "direct=1,caveman=1000000")
        with contextlib.closing(Prometheus(perch)) as prometheus:
            wait_until(lambda: prometheus.query("up == 1"), "the first scrape")

            keep_busy(lab)

            for query in panel_queries():
                wait_until(lambda query=query: prometheus.query(query), f"data for {query}")
            for alert in ("PerchViolation", "PerchCanaryHalted", "PerchSessionsLost"):
                firing = f'ALERTS{{alertname="{alert}",alertstate="firing"}}'
                wait_until(lambda firing=firing: prometheus.query(firing), alert)
