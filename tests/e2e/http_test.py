"""The daemon's HTTP side: who may call it, and that sessions do not depend on it."""

import html
import http.client
import json
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import DEADLINE, gate, outcome, wait_until

STATUS = "/api/perch.v1.DaemonService/GetStatus"
ASSETS = Path(__file__).parents[2] / "supervisor/dashboard/assets"


class Browser:
    def __init__(self, perch, *flags, **options):
        link = perch.ok("dashboard", "--print", *flags, **options).decode().strip()
        self.authority = urlsplit(link).netloc
        self.code = link.rpartition("code=")[2]
        self.headers = {}

    def sign_in(self):
        token = json.load(self.send("/api/login", {"code": self.code}))["token"]
        self.headers["authorization"] = f"Bearer {token}"
        return self

    def send(self, path, body=None, **headers):
        self.connection = http.client.HTTPConnection(self.authority, timeout=DEADLINE)
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        self.connection.request(method, path, data, {**self.headers, **headers})
        return self.connection.getresponse()

    def call(self, method, **request):
        return self.send(f"/api/perch.v1.{method}", request)


def test_the_served_files_are_those_of_the_source_tree(perch):
    browser = Browser(perch)
    files = {path.name: path.read_bytes() for path in ASSETS.glob("[!.]*[!~]")}

    assert "main.js" in files
    assert [name for name in files if browser.send(f"/{name}").read() != files[name]] == []


def test_data_needs_a_token_and_a_link_gives_one_only_once(perch):
    browser = Browser(perch)
    assert [browser.send(path).status for path in ("/", "/metrics", "/healthz")] == [200] * 3
    assert browser.send(STATUS, {}).status == 401
    assert browser.send(STATUS, {}, authorization=f"Bearer {browser.code}").status == 401

    browser.sign_in()

    assert json.load(browser.send(STATUS, {}))["pid"] == perch.daemon_pid()
    assert browser.send("/api/login", {"code": browser.code}).status == 401
    for secret in (browser.code, browser.headers["authorization"].split()[1]):
        assert subprocess.run(["grep", "-rq", secret, perch.home]).returncode == 1


def test_a_token_outlives_the_daemon_until_it_is_signed_out(perch):
    first = Browser(perch).sign_in()
    perch.kill_daemon()
    first.authority = Browser(perch).authority
    assert first.send(STATUS, {}).status == 200

    second = Browser(perch, "--sign-out").sign_in()

    assert (first.send(STATUS, {}).status, second.send(STATUS, {}).status) == (401, 200)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:9"}, 200),
        ({"host": "Perch.Example", "origin": "https://perch.example"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "rebound.example@127.0.0.1"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": ""}, 403),
        ({"origin": "http://127.0.0.1:9"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_another_site_is_refused_even_with_a_token(perch, headers, status):
    perch.configure({"http": {"hosts": ["perch.example"]}})
    browser = Browser(perch).sign_in()

    assert browser.send(STATUS, {}, **headers).status == status
    assert browser.send("/metrics", **headers).status == status


def test_every_answer_has_the_policy_and_a_token_starts_nothing(perch):
    browser = Browser(perch).sign_in()
    answers = {
        200: browser.send("/"),
        400: browser.call("SessionService/GetSession", nonsense=1),
        403: browser.call("SessionService/StartSession"),
        404: browser.call("SessionService/GetSession", id="none"),
    }

    for status, answer in answers.items():
        assert answer.status == status
        assert answer.headers["content-security-policy"].startswith("default-src 'none'; ")
    assert browser.call("DaemonService/CreateDashboardLink").status == 403
    assert browser.send("/../config.toml").status == 404


def test_a_watch_streams_and_holds_up_no_stop(perch):
    session = perch.start("--", "sh", "-c", f"echo early; {gate(perch.root / 'never')}")
    lines = Browser(perch).sign_in().call("SessionService/WatchSession", id=session)

    wait_until(lambda: "event" in json.loads(lines.readline()), "the output")
    perch.ok("stop")

    assert "stopping" in (perch.home / "daemon.log").read_text()


def test_signing_out_ends_a_stream_that_is_open(perch):
    go = perch.root / "go"
    session = perch.start("--", "sh", "-c", f"{gate(go)}; echo later")
    lines = Browser(perch).sign_in().call("SessionService/WatchSession", id=session)
    lines.readline()

    Browser(perch, "--sign-out")
    go.touch()

    rest = [json.loads(line) for line in lines]
    assert rest[-1]["error"]["code"] == "UNAUTHENTICATED"
    assert not any("event" in line for line in rest)


def test_activity_counts_endings_by_reason_and_the_list_finds_them(perch):
    for command in ("true", "false", "false", "kill -9 $$"):
        perch.sh(command)
    perch.sh("false", "--tenant", "other")
    browser = Browser(perch).sign_in()

    activity = json.load(browser.call("DaemonService/GetActivity"))

    counts = {
        ending["reason"].removeprefix("EXIT_REASON_"): ending["sessions"]
        for ending in activity["endings"]
    }
    assert counts == {"NON_ZERO_EXIT": "2", "UNSPECIFIED": "1", "SIGNAL": "1"}
    assert json.load(browser.call("DaemonService/GetActivity", window="0.000001s"))["endings"] == []
    found = browser.call(
        "SessionService/ListSessions", filter={"exit_reasons": ["EXIT_REASON_SIGNAL"]}
    )
    assert [session["signal"] for session in json.load(found)["sessions"]] == [9]


def test_activity_has_each_tenants_load_and_when_a_session_last_printed(perch):
    perch.configure({"queue": {"max_running": 1}})
    go, never = perch.root / "go", perch.root / "never"
    session = perch.start("--", "sh", "-c", f"{gate(go)}; while sleep 0.05; do echo; done")
    perch.await_state(session, "RUNNING")
    perch.start("--tenant", "other", "--", "sh", "-c", gate(never))
    browser = Browser(perch).sign_in()

    def activity(**request):
        return json.load(browser.call("DaemonService/GetActivity", **request))

    silent = activity()

    assert [tuple(load.values()) for load in silent["busy_tenants"]] == [
        ("local", 0, 1),
        ("other", 1, 0),
    ]
    assert activity(tenant="other")["last_output_times"] == {}
    assert activity()["last_output_times"] == silent["last_output_times"]
    go.touch()
    wait_until(lambda: activity()["last_output_times"] != silent["last_output_times"], "output")


def test_pins_are_compared_as_they_are_now(perch):
    program = perch.root / "proxy"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o700)
    perch.ok("pin", "caveman", program)
    browser = Browser(perch).sign_in()

    def states():
        return [
            pin["state"].removeprefix("PIN_STATE_")
            for pin in json.load(browser.call("DaemonService/ListPins"))["pins"]
        ]

    assert states() == ["MATCHES", "NOT_CONFIGURED", "NOT_CONFIGURED"]
    program.write_text("#!/bin/bash\n")
    assert states()[0] == "MISMATCH"


def test_a_port_in_use_stops_no_session_and_is_taken_once_it_is_free(perch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        perch.configure({"http": {"listen": address}})

        assert outcome(perch.sh("true"))[0] == "SUCCEEDED"
        assert "already in use" in perch.error("dashboard")

    assert Browser(perch).authority == address


def test_the_browser_is_given_the_link(perch):
    browser = perch.root / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {perch.root}/opened\n')
    browser.chmod(0o700)

    link = perch.ok("dashboard", env={"BROWSER": str(browser)})

    opened = perch.root / "opened"
    page = perch.home / "sign-in.html"
    wait_until(lambda: opened.exists() and opened.read_text() == f"{page}\n", "the browser's start")
    assert f'url={link.decode().strip()}"' in html.unescape(page.read_text())
    assert page.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("listen", ["7411", "example.com:80", "127.0.0.1:70000", "::1:80"])
def test_a_wrong_address_is_a_clear_error(perch, listen):
    perch.configure({"http": {"listen": listen}})

    assert "must be an address with a port" in perch.error("status")
