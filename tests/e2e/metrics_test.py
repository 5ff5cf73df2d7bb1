"""/metrics and the daemon's log."""

import contextlib
import http.client
import json
import os
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from api import Api, messages, refusal
from canary.experiment import Experiment
from harness import DEADLINE, gate, outcome, script, tokens, wait_until

# isort: split
from perch.v1 import daemon_service_pb2

DOCS = Path(__file__).parents[2] / "docs/metrics.md"
# The unit test of the metrics feeds them 10,000. Set this to run as many for real.
MARKED_SESSIONS = int(os.environ.get("PERCH_TEST_MARKED_SESSIONS", "60"))


class Scrape:
    def __init__(self, text):
        self.text = text
        lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
        self.samples = {series: float(value) for series, _, value in lines}

    def total(self, name, **labels):
        """The sum of the series that have these labels, of which there must be one."""
        values = [
            value
            for series, value in self.samples.items()
            if series.partition("{")[0] == f"perch_{name}"
            and all(f'{label}="{text}"' in series for label, text in labels.items())
        ]
        assert values, (name, labels)
        return sum(values)


def address_of(perch):
    return urlsplit(perch.json("status")["http"]["url"]).netloc


def scrape_at(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=DEADLINE)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert response.status == 200
        return Scrape(response.read().decode())


def scrape(perch):
    """One whose gauges were all read after this call began, however slow the machine is."""
    address = address_of(perch)
    name = "gauges_read_timestamp_seconds"
    groups = ("queue", "store", "canaries", "verdicts")

    def newer_than(old):
        new = scrape_at(address)
        moved = all(new.total(name, group=group) > old.total(name, group=group) for group in groups)
        return moved and new

    # The first to move may be a read that was already under way.
    first = scrape_at(address)
    second = wait_until(lambda: newer_than(first), "fresh gauges")
    return wait_until(lambda: newer_than(second), "fresh gauges")


@pytest.fixture
def lab(perch):
    with contextlib.closing(Experiment(perch)) as experiment:
        experiment.play("seq 1000 1999")
        yield experiment


def test_a_new_daemon_has_exactly_the_documented_metrics_and_stays_under_the_ceiling(perch):
    metrics = scrape(perch)
    docs = DOCS.read_text()

    assert set(re.findall(r"^# TYPE (\w+)", metrics.text, re.MULTILINE)) == set(
        re.findall(r"^\| `(perch_\w+)`", docs, re.MULTILINE)
    )
    assert len(metrics.samples) <= int(
        re.search(r"at most ([\d,]+) series", docs)[1].replace(",", "")
    )
    assert metrics.total("store_writable") == metrics.total("queue_mode", mode="open") == 1


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_markers_in_every_free_field_add_no_series_and_reach_no_metric_or_log(perch, log_format):
    perch.configure({"log": {"format": log_format}})
    at_start = scrape(perch)
    directory = perch.work / "marker"
    directory.mkdir()
    api = Api(perch)

    def start(number):
        mark = f"marker-{number}"
        steps = script({"say": mark}, {"raw": {"line": mark, "stream": "stderr"}})
        executors = [
            {"agent": {"prompt": steps, "model": mark, "system_text": mark}, "chat": mark},
            {"command": {"argv": [mark]}},
            *[{"command": {"argv": ["sh", "-c", f"echo {mark}; echo {mark} >&2"]}}] * 8,
        ]
        return api.start(
            key=mark,
            tenant=f"marker-{number % 50}",
            environment={"variables": {"MARKER": mark, "PATH": os.environ["PATH"]}},
            workspace={"directory": str(directory), "shared": True},
            labels={mark: mark},
            association_id=mark,
            verify=f"echo {mark}; exit {number % 2}",
            **executors[number % 10],
        )

    with api.channel:
        for first in range(0, MARKED_SESSIONS, 10):
            for session in [start(number) for number in range(first, first + 10)]:
                api.wait(session)
        for method in ("/perch.v1.SessionService/marker", "/perch.v1.SessionService/GetSession"):
            not_utf8 = b"\x0a\x07marker\xff"
            refusal(lambda m=method, b=not_utf8: api.channel.unary_unary(m)(b, timeout=DEADLINE))
        refusal(lambda: api.sessions.GetSession(messages.GetSessionRequest(id="marker")))

    metrics = scrape(perch)
    log = (perch.home / "daemon.log").read_text()
    assert metrics.samples.keys() == at_start.samples.keys()
    assert "marker" not in (metrics.text + log).lower()
    assert metrics.total("sessions_ended_total") == log.count("session ended") == MARKED_SESSIONS
    assert metrics.total("session_exits_total", reason="executor_missing") == MARKED_SESSIONS / 10
    assert metrics.total("sessions_ended_total", agent="claude") == MARKED_SESSIONS / 10
    assert metrics.total("rpc_calls_total", method="StartSession", result="ok") == MARKED_SESSIONS
    assert metrics.total("rpc_calls_total", method="GetSession") == 2
    if log_format == "json":
        events = {json.loads(line)["event"] for line in log.splitlines()}
        assert events >= {"serving", "session queued", "session ended", "library message"}


def test_a_proxied_sessions_figures_are_those_of_its_result(lab):
    session = lab.run()
    lab.binary.write_text("#!/bin/sh\n")
    lab.run()

    metrics = scrape(lab.perch)

    buckets = ["input", "cache_read", "cache_write", "output"]
    assert tokens(session) == [
        metrics.total("tokens_total", path="caveman", bucket=bucket, basis="reported")
        for bucket in buckets
    ]
    assert metrics.total("cost_usd_total", path="caveman") == pytest.approx(session["cost"]["usd"])
    for side in ("before", "after"):
        size = int(session["traffic"][f"bytes_{side}"])
        assert metrics.total("request_bytes_total", side=side) == size
    assert metrics.total("fallbacks_total", path="caveman", reason="digest_mismatch") == 1
    assert metrics.total("proxy_attempts_total") == 2
    for result in ("match", "mismatch"):
        assert metrics.total("digest_checks_total", program="caveman", result=result) == 1
    for path in ("caveman", "direct"):
        assert metrics.total("launch_latency_seconds_count", path=path) == 1


def test_a_violation_shows_at_once_and_its_halt_lasts_through_a_restart_until_the_stop(lab):
    lab.install("flip-byte")
    lab.perch.ok("canary", "start", "--arms", "direct=1,caveman=1000000")
    assert outcome(lab.run(path="auto"))[1] == "VIOLATION_CONTENT_ALTERED"

    metrics = scrape(lab.perch)
    assert metrics.total("violations_total", reason="violation_content_altered") == 1
    assert metrics.total("last_violation_timestamp_seconds") > 0
    lab.perch.kill_daemon()
    metrics = scrape(lab.perch)
    assert metrics.total("canary_halted_arms", design="live", reason="violation") == 1
    assert metrics.total("canary_verdicts", path="caveman", verdict="blocked") == 1
    lab.perch.ok("canary", "stop")
    metrics = scrape(lab.perch)
    assert metrics.total("canary_halted_arms") == metrics.total("canary_verdicts") == 0


def test_a_new_daemons_first_scrape_has_the_loss_that_it_found_and_the_queue_it_took_over(perch):
    perch.configure({"queue": {"max_running": 1}, "store": {"quota": "1MiB"}})
    lost, running, _ = (perch.start("--", "sh", "-c", f"echo x; {gate('go')}") for _ in range(3))
    perch.await_state(lost, "RUNNING")
    perch.kill_daemon()
    os.kill(perch.keepers(lost)[0], signal.SIGKILL)
    perch.await_state(running, "RUNNING")

    metrics = scrape(perch)

    assert metrics.total("last_lost_session_timestamp_seconds") > 0
    assert metrics.total("sessions_active", state="running") == 1
    assert metrics.total("queue_depth", reason="capacity") == 1
    assert metrics.total("queue_oldest_age_seconds", reason="capacity") > 0
    perch.ok("queue", "pause")
    perch.ok("put", stdin=os.urandom(1 << 19))
    metrics = scrape(perch)
    assert metrics.total("queue_oldest_age_seconds", reason="capacity") == 0
    assert metrics.total("queue_depth", reason="paused") == 1
    assert metrics.total("store_quota_used_ratio") == pytest.approx(0.5, abs=0.05)


def test_a_scrape_answers_while_the_daemons_loop_is_stuck(perch):
    address = address_of(perch)
    scrape(perch)
    # GetStatus reads the config on the loop, and a FIFO keeps it there until somebody writes.
    config = perch.home / "config.toml"
    api = Api(perch)
    config.unlink()
    os.mkfifo(config)
    with api.channel:
        call = api.daemon.GetStatus.future(daemon_service_pb2.GetStatusRequest())
        with config.open("w"):
            before, after = scrape_at(address), scrape_at(address)
            assert not call.done()
            config.unlink()
        call.result(DEADLINE)

    name = "gauges_read_timestamp_seconds"
    assert after.total(name, group="queue") == before.total(name, group="queue") > 0
