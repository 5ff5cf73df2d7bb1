"""`perch doctor`. Each thing is broken in turn, to show that its check can fail."""

import concurrent.futures
import contextlib
import http.server
import json
import os
import random
import shutil
import socket
import subprocess
import threading

import grpc
import pytest
from harness import BIN, FAKE_AGENT, Perch
from knowledge.sources import STDIO_STORE, HttpSource
from small_disk import small_disk

# isort: split
from perch.v1 import (
    cluster_service_pb2,
    cluster_service_pb2_grpc,
    daemon_service_pb2,
    daemon_service_pb2_grpc,
)

# For each way of breaking: the check that must fail, words of its detail, and the function.
CASES: dict = {}


def breaks(check, words):
    def register(function):
        CASES[function.__name__] = (check, words, function)
        return function

    return register


class Rig:
    def __init__(self, perch, stack):
        self.perch = perch
        self.stack = stack
        self.options = {}
        self.flags = []

    def doctor(self):
        result = self.perch.call("doctor", "--json", *self.flags, **self.options)
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["ok"] else 1)
        assert report["ok"] == all(check["ok"] for check in report["checks"])
        return report["checks"]

    def program(self, name, text):
        path = self.perch.root / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o700)
        return str(path)

    def agent(self, name, status):
        """An agent that runs `status` for its status command."""
        text = f'[ "$1" = --version ] && exec {FAKE_AGENT} "$1"\n{status}'
        self.perch.configure({f"agents.{name}": {"binary": self.program(name, text)}})

    def source(self, **keys):
        server = self.stack.enter_context(contextlib.closing(HttpSource("notes")))
        usual = {"kind": "memory", "purpose": "team", "url": server.url}
        self.perch.configure({"knowledge.notes": {**usual, **keys}})
        return server

    def server(self, status, body):
        """The URL of a server that has one answer."""

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

        server = self.stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def port(self):
        """An address that is taken, and refuses connections."""
        taken = self.stack.enter_context(socket.socket())
        taken.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{taken.getsockname()[1]}"

    def certificate(self, days, name="api"):
        key, request, certificate = (
            self.perch.root / f"{name}.{kind}" for kind in ("key", "csr", "pem")
        )
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        for command in (
            ["req", "-new", *curve, "-subj", "/CN=localhost", "-keyout", key, "-out", request],
            ["x509", "-req", "-in", request, "-key", key, "-days", str(days), "-out", certificate],
        ):
            subprocess.run(["openssl", *command], check=True, capture_output=True)
        files = {"certificate": str(certificate), "key": str(key)}
        self.perch.configure({"api": {"listen": "127.0.0.1:0", **files}})

    def scripted_daemon(self, *nodes, **status):
        """Takes the daemon's socket. Each of `nodes` says how one differs from a sound one."""
        sound = {"state": "NODE_STATE_READY", "version": "1.0", "archives": True}
        listed = [{"name": "abc"[index], **sound, **node} for index, node in enumerate(nodes)]

        class Daemon(daemon_service_pb2_grpc.DaemonServiceServicer):
            def GetStatus(self, request, context):
                return daemon_service_pb2.GetStatusResponse(node="a" if nodes else "", **status)

        class Cluster(cluster_service_pb2_grpc.ClusterServiceServicer):
            def ListNodes(self, request, context):
                return cluster_service_pb2.ListNodesResponse(nodes=listed)

        server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
        daemon_service_pb2_grpc.add_DaemonServiceServicer_to_server(Daemon(), server)
        cluster_service_pb2_grpc.add_ClusterServiceServicer_to_server(Cluster(), server)
        server.add_insecure_port(f"unix:{self.perch.home}/perch.sock")
        server.start()
        self.stack.callback(lambda: server.stop(0).wait())

    def node_certificate(self, name, days=90, uses="serverAuth,clientAuth", signer=None):
        """Its file and its key's. It signs itself, unless `signer` is such a pair."""
        certificate, key = (str(self.perch.root / f"{name}.{kind}") for kind in ("pem", "key"))
        command = ["openssl", "req", "-x509", "-nodes", "-days", str(days), "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-addext", "subjectAltName=DNS:*.nodes.test,IP:::1"]
        command += ["-addext", f"extendedKeyUsage={uses}", "-out", certificate, "-keyout", key]
        command += ["-CA", signer[0], "-CAkey", signer[1]] if signer else []
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def node(self, keys=None, authority_days=90, **certificate):
        """A node's config. The daemon is scripted, so nothing looks for these hosts."""
        self.scripted_daemon({})
        authority = self.node_certificate("authority", authority_days)
        own = self.node_certificate("node", **{"signer": authority, **certificate})
        files = {"authority": authority[0], "certificate": own[0], "key": own[1]}
        hosts = {"etcd": ["127.0.0.1:1"], "name": "a", "advertise": "a.nodes.test:7412"}
        self.perch.configure({"cluster": {**hosts, **files, **(keys or {})}})

    def remote(self, **variables):
        self.perch.configure({"api": {"listen": "127.0.0.1:0"}})
        authority = self.perch.root / "authority.pem"
        authority.write_bytes(self.perch.ok("token", "authority"))
        self.options["env"] = {
            "PERCH_ADDRESS": self.perch.json("status")["api"]["address"],
            "PERCH_CA_FILE": str(authority),
            "PERCH_TOKEN": self.perch.ok("token", "create", "me", "--role", "viewer")
            .decode()
            .strip(),
            **variables,
        }

    def installation(self):
        """A copy of the programs, whose doctor is the one that runs."""
        directory = self.perch.root / "bin"
        directory.mkdir()
        shutil.copy(BIN / "perch", directory)
        for name in ("perch-keeper", "perch-gateway", "perch-source-keeper"):
            (directory / name).symlink_to(BIN / name)
        self.options["executable"] = directory / "perch"
        return directory

    def small_disk(self):
        disk = self.stack.enter_context(small_disk(self.perch.root / "disk"))
        self.perch = Perch(self.perch.root, home=disk / "home")
        self.stack.callback(self.perch.close)
        return disk

    def stored_file(self):
        self.flags = ["--scrub"]
        self.perch.ok("put", stdin=random.Random(1).randbytes(100_000))
        return next(self.perch.home.glob("artifacts/*/*"))


@pytest.fixture
def rig(perch):
    with contextlib.ExitStack() as stack:
        yield Rig(perch, stack)


@breaks("connection", "127.0.0.1")
def nothing_listens_at_the_address(rig):
    rig.remote(PERCH_ADDRESS=rig.port())


@breaks("connection", "127.0.0.1")
def the_authority_is_another(rig):
    rig.remote(PERCH_CA_FILE=str(rig.perch.root / "another.pem"))
    rig.certificate(90, "another")


@breaks("credentials", "token")
def the_token_is_revoked(rig):
    rig.remote()
    rig.perch.ok("token", "revoke", "me")


@breaks("config", "max_runing")
def the_config_has_a_typo(rig):
    rig.perch.configure({"queue": {"max_runing": 2}})


@breaks("home", "any user can write")
def anyone_can_write_the_home(rig):
    rig.perch.home.chmod(0o777)


@breaks("home", "not a directory")
def the_home_is_a_file(rig):
    rig.options["env"] = {"PERCH_HOME": rig.program("file", "")}


@breaks("disk", "MiB free")
def the_disk_is_nearly_full(rig):
    rig.small_disk()


@breaks("store", "is full")
def the_disk_is_full(rig):
    disk = rig.small_disk()
    rig.perch.ok("status")
    (disk / "filler").write_bytes(bytes(15 << 20))


@breaks("journal", "has version 2")
def the_journal_is_of_a_later_release(rig):
    (rig.perch.home / "journal").mkdir()
    (rig.perch.home / "journal/format").write_text("2\n")


@breaks("daemon", "the store failed")
def the_journal_is_damaged(rig):
    rig.perch.ok("status")
    rig.perch.ok("stop")
    (rig.perch.home / "journal/CURRENT").write_text("nonsense")


@breaks("program", "perch-source-keeper")
def a_program_is_missing(rig):
    (rig.installation() / "perch-source-keeper").unlink()


@breaks("program", "perch-gateway 9.9.9")
def a_program_is_of_another_release(rig):
    (rig.installation() / "perch-gateway").unlink()
    rig.program("bin/perch-gateway", "echo perch-gateway 9.9.9")


@breaks("version", "9.9.9")
def the_daemon_is_of_another_release(rig):
    rig.scripted_daemon(version="9.9.9")


@breaks("identity", "does not name b.other.test")
def a_nodes_certificate_is_for_another_host(rig):
    rig.node({"advertise": "b.other.test:7412"})


@breaks("identity", "refused from a client")
def a_nodes_certificate_is_only_for_a_server(rig):
    rig.node(uses="serverAuth")


@breaks("identity", "refused from a server")
def a_nodes_certificate_is_not_the_authoritys(rig):
    rig.node(signer=None)


@breaks("identity", "an issuer of")
def the_clusters_authority_expires_soon(rig):
    rig.node(authority_days=3)


@breaks("identity", "absent.pem")
def etcds_authority_is_missing(rig):
    rig.node({"etcd_authority": "absent.pem"})


@breaks("node", "b does not answer: refused")
def a_node_is_unreachable(rig):
    rig.scripted_daemon({}, {"state": "NODE_STATE_UNREACHABLE", "problem": "refused"})


@breaks("node", "0 of 1 take")
def every_node_is_draining(rig):
    rig.scripted_daemon({"state": "NODE_STATE_DRAINING"}, {"state": "NODE_STATE_REMOVED"})


@breaks("release", "perch 1.0 on a, c; perch 2.0 on b")
def an_upgrade_is_half_done(rig):
    rig.scripted_daemon({}, {"version": "2.0"}, {})


@breaks("archive", "b is 5000 changes behind")
def the_archive_lags(rig):
    rig.scripted_daemon({"unarchived": 3}, {"unarchived": 5000})


@breaks("archive", "b has no archive")
def one_node_has_no_archive(rig):
    rig.scripted_daemon({}, {"archives": False})


@breaks("containment", "not a cgroup")
def the_cgroup_is_none(rig):
    rig.perch.configure({"limits": {"cgroup": str(rig.perch.work)}})


@breaks("certificate", "expires soon")
def the_certificate_expires_soon(rig):
    rig.certificate(3)


@breaks("certificate", "the key is not that of")
def the_key_is_anothers(rig):
    rig.certificate(90, "another")
    rig.certificate(90)
    rig.perch.configure({"api": {"key": str(rig.perch.root / "another.key")}})


@breaks("certificate", "the daemon serves")
def a_renewed_certificate_is_not_served_yet(rig):
    rig.certificate(3)
    rig.perch.ok("status")
    rig.certificate(90)


@breaks("tenant", "gone")
def a_tenants_directory_is_gone(rig):
    rig.perch.configure({"tenants.ci": {"directories": [str(rig.perch.root / "gone")]}})


@breaks("tenant", "no-such-user")
def a_tenants_user_is_unknown(rig):
    rig.perch.configure({"tenants.ci": {"user": "perch-no-such-user"}})


@breaks("warning", "has changed")
def the_config_has_changed(rig):
    rig.perch.ok("status")
    rig.perch.configure({"queue": {"max_running": 3}})


@breaks("quota", "of 1")
def the_quota_is_nearly_used(rig):
    rig.perch.configure({"store": {"quota": "105KB"}})
    rig.stored_file()


@breaks("quota", "ci has")
def another_tenants_quota_is_nearly_used(rig):
    rig.perch.configure({"tenants.ci": {"quota": "105KB"}})
    rig.perch.ok("put", "--tenant", "ci", stdin=os.urandom(100_000))


@breaks("http", "in use")
def the_dashboards_port_is_taken(rig):
    rig.perch.configure({"http": {"listen": rig.server(200, b"").removeprefix("http://")}})


@breaks("agent", "does not exist")
def an_agent_is_missing(rig):
    rig.perch.configure({"agents.codex": {"binary": str(rig.perch.root / "gone")}})


@breaks("agent", "no node")
def an_agent_does_not_run(rig):
    rig.perch.configure(
        {"agents.codex": {"binary": rig.program("c", "echo no node >&2; exit 127")}}
    )


@breaks("auth", "claude: it has no login")
def claude_is_signed_out(rig):
    rig.agent("claude", "echo '{\"loggedIn\": false}'; exit 1")


@breaks("auth", "codex: it has no login")
def codex_is_signed_out(rig):
    rig.agent("codex", "echo Not logged in >&2; exit 1")


@breaks("auth", "opencode: it has no login or key for anthropic")
def opencode_knows_only_another_provider(rig):
    rig.agent("opencode", "echo 'Credentials /home/anthropic/auth.json'; echo '*  OpenAI oauth'")


@breaks("auth", "printed no status")
def a_status_command_fails(rig):
    rig.agent("claude", "echo unknown command >&2; exit 2")


@breaks("proxy", "names a Caveman proxy")
def an_agents_settings_name_a_proxy(rig):
    (rig.perch.work / ".claude").mkdir()
    url = f"http://{rig.port()}"
    rig.perch.env["CAVE_GATEWAY_URL"] = url
    (rig.perch.work / ".claude/settings.json").write_text(
        json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})
    )


@breaks("proxy", "Headroom answers")
def a_proxy_answers_at_the_base_url(rig):
    rig.perch.env["ANTHROPIC_BASE_URL"] = rig.server(200, b'{"service": "headroom-proxy"}')


@breaks("pin", "but the pin is")
def a_proxy_does_not_match_its_pin(rig):
    rig.perch.configure({"paths.headroom": {"binary": rig.program("h", ""), "sha256": "0" * 64}})


@breaks("source", "refused")
def a_source_is_down(rig):
    rig.source(url=f"http://{rig.port()}/mcp")


@breaks("source", "401")
def a_source_refuses_the_token(rig):
    rig.perch.env["NOTES_TOKEN"] = "made-up"
    rig.source(url=rig.server(401, b""), token_env="NOTES_TOKEN")


@breaks("source", "NOTES_TOKEN")
def a_sources_token_is_not_set(rig):
    rig.source(token_env="NOTES_TOKEN")


@breaks("source", 'but not "serach"')
def a_read_is_misspelt(rig):
    rig.source(reads=["serach"])


@breaks("source", "notes: ")
def a_stdio_source_exits(rig):
    rig.perch.configure(
        {"knowledge.notes": {"kind": "context", "purpose": "p", "command": ["false"]}}
    )


@breaks("artifact", "is damaged")
def an_artifact_is_cut_short(rig):
    os.truncate(rig.stored_file(), 50_000)


@breaks("scrub", "1 damaged")
def an_artifacts_file_is_gone(rig):
    rig.stored_file().unlink()


@breaks("stray", "art_unknown")
def a_file_is_not_in_the_journal(rig):
    rig.stored_file().with_name("art_unknown").touch()


@pytest.mark.parametrize("case", CASES)
def test_a_check_fails_and_gives_a_fix_when(rig, case):
    name, words, damage = CASES[case]
    damage(rig)

    checks = rig.doctor()

    faults = [check for check in checks if check["name"] == name and not check["ok"]]
    assert any(words in fault["detail"] and fault["fix"] for fault in faults), checks


def test_every_check_has_a_way_of_breaking(perch):
    listed = {check["name"] for check in perch.json("doctor", "--list")["checks"]}

    assert listed == {name for name, _, _ in CASES.values()}


def test_a_sound_installation_has_no_fault_and_shows_no_secret(rig):
    perch = rig.perch
    perch.env["NOTES_TOKEN"] = "secret-token"
    server = rig.source(token_env="NOTES_TOKEN", reads=["search"])
    stdio = {"kind": "context", "purpose": "team", "command": STDIO_STORE}
    store = {"STORE": str(perch.root / "store")}
    perch.configure({"knowledge.docs": stdio, "knowledge.docs.env": store})
    perch.configure({"tenants.ci": {"directories": [str(perch.work)]}})
    rig.agent("codex", "echo Logged in using an API key - secret-key >&2")
    rig.certificate(90)
    rig.stored_file()

    checks = rig.doctor()

    assert [check for check in checks if not check["ok"]] == []
    details = [check["detail"] for check in checks]
    assert {"notes offers search, remember", "docs offers add, list"} <= set(details)
    assert "secret" not in " ".join(details)
    assert server.received[0][0]["authorization"] == "Bearer secret-token" and not server.calls()
    assert perch.launches() == [] and perch.json("ls")["sessions"] == []


@pytest.mark.parametrize("advertise", ["a.nodes.test:7412", "[::1]:7412"])
def test_a_sound_cluster_has_no_fault(rig, advertise):
    rig.node({"advertise": advertise})

    verdicts = {check["name"]: check["ok"] for check in rig.doctor()}

    assert all(verdicts[name] for name in ("identity", "node", "release", "archive"))


def test_perchs_own_authority_is_checked(rig):
    rig.perch.configure({"api": {"listen": "127.0.0.1:0"}})

    (check,) = [check for check in rig.doctor() if check["name"] == "certificate"]

    assert "is valid until" in check["detail"]


def test_an_agent_that_the_config_does_not_rely_on_is_only_noted(rig):
    del rig.perch.tables["agents.codex"]
    rig.perch.configure({})
    rig.options["env"] = {"PATH": str(rig.perch.work)}

    (codex,) = [check for check in rig.doctor() if check["detail"].startswith("codex")]

    assert codex["ok"] and codex["note"] and "install it" in codex["detail"]


def test_the_machine_is_checked_when_the_daemon_cannot_start(rig):
    the_journal_is_of_a_later_release(rig)

    verdicts = {check["name"]: check["ok"] for check in rig.doctor()}

    assert {name for name, ok in verdicts.items() if not ok} == {"journal", "daemon"}
    assert {"config", "disk", "program", "agent", "auth", "proxy"} <= set(verdicts)


def test_from_afar_it_checks_the_way_in_and_says_what_it_cannot(rig):
    rig.remote(PERCH_HOME=str(rig.perch.root / "unused"))

    checks = {check["name"]: check for check in rig.doctor()}

    assert all(check["ok"] for check in checks.values())
    assert {"connection", "credentials", "version", "store"} <= set(checks)
    assert "agent" not in checks and "daemon's machine" in checks["not checked"]["detail"]
    assert not (rig.perch.root / "unused").exists()
