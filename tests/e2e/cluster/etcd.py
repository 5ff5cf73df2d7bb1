"""Debian's etcd, with TLS and client certificates, as `./dev test-cluster` unpacks it."""

import base64
import http.client
import json
import shutil
import signal
from pathlib import Path

from harness import DEADLINE, wait_until

ETCD = Path(__file__).parents[3] / "build/tools/etcd/usr/bin/etcd"
CLIENT_PORT, PEER_PORT = 2379, 2380
# Plain HTTP on a member's own loopback, for the test alone.
TEST_PORT = 2381
# Half of etcd's own, in milliseconds. Any shorter, and a busy machine holds elections by itself.
QUICK = ("--heartbeat-interval=50", "--election-timeout=500")


def _encode(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def _range(prefix):
    start = prefix.encode()
    end = start[:-1] + bytes([start[-1] + 1]) if start else b"\0"
    return {"key": _encode(start or b"\0"), "range_end": _encode(end)}


class Member:
    def __init__(self, etcd, name, host):
        self.etcd = etcd
        self.name = name
        self.host = host
        self.endpoint = f"{host.address}:{CLIENT_PORT}"
        self.peer_url = f"https://{host.address}:{PEER_PORT}"
        self.data = etcd.root / name
        self.log = etcd.root / f"{name}.log"
        self.process = None
        self.is_paused = False

    def start(self):
        """Does not wait, since a member serves only once it has a quorum."""
        certificate, key = self.etcd.authority.issue(self.host.address)
        peers = ",".join(f"{member.name}={member.peer_url}" for member in self.etcd.members)
        flags = [
            f"--name={self.name}",
            f"--data-dir={self.data}",
            f"--listen-client-urls=https://{self.endpoint},http://127.0.0.1:{TEST_PORT}",
            f"--advertise-client-urls=https://{self.endpoint}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            f"--initial-cluster={peers}",
            "--pre-vote",
            "--logger=zap",
            *self.etcd.flags,
        ]
        for side in ("--", "--peer-"):
            flags += [f"{side}cert-file={certificate}", f"{side}key-file={key}"]
            flags += [f"{side}trusted-ca-file={self.etcd.authority.certificate}"]
            flags += [f"{side}client-cert-auth"]
        with self.log.open("ab") as log:
            self.process = self.host.popen([ETCD, *flags], env={}, stdout=log, stderr=log)

    def is_up(self):
        return self.process.poll() is None and not self.is_paused

    def kill(self):
        self.process.kill()
        self.process.wait(DEADLINE)
        self.is_paused = False

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
        self.is_paused = False

    def call(self, path, timeout=2, **request):
        """One call of etcd's JSON gateway. None if it fails."""
        if not self.is_up():
            return None
        try:
            status, body = self.host.http(
                TEST_PORT, f"/v3/{path}", json.dumps(request), timeout=timeout
            )
        except (OSError, http.client.HTTPException):
            return None
        return json.loads(body) if status == 200 else None

    def leads(self):
        """Whether it believes so. One that was cut off does, for up to two election timeouts."""
        status = self.call("maintenance/status")
        return bool(status) and status.get("leader") == status["header"]["member_id"]

    def metrics(self):
        """Maps each series, with its labels as etcd prints them, to its value."""
        lines = self.host.http(TEST_PORT, "/metrics")[1].decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in pairs}


class Etcd:
    """As a party to a partition, it stands for all of its members."""

    def __init__(self, root, network, authority, size, flags=QUICK):
        assert ETCD.exists(), f"{ETCD} is missing: ./dev test-cluster unpacks it"
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.network = network
        self.authority = authority
        self.flags = flags
        self.members = [Member(self, f"etcd{n + 1}", network.take_host()) for n in range(size)]
        self.endpoints = [member.endpoint for member in self.members]
        for member in self.members:
            member.start()
        self.await_health()

    def __iter__(self):
        return iter(self.members)

    def await_health(self):
        """Until every member that is up serves a linearizable read."""
        for member in filter(Member.is_up, self.members):
            wait_until(lambda m=member: m.call("kv/range", key=_encode("?")), "etcd's health")

    def leader(self):
        return wait_until(lambda: next(filter(Member.leads, self.members), None), "a leader")

    def kill_leader(self):
        leader = self.leader()
        leader.kill()
        return leader

    def wipe(self):
        """Starts again with no data, as after the loss of every member's disk."""
        for member in self.members:
            member.kill()
            shutil.rmtree(member.data)
        for member in self.members:
            member.start()
        self.await_health()

    def call(self, path, **request):
        """The answer of the first member that has one."""

        def ask():
            return next(filter(None, (m.call(path, **request) for m in self.members)), None)

        return wait_until(ask, f"an answer to {path}")

    def keys(self, prefix=""):
        """Maps each key that starts with `prefix` to its value, in bytes."""
        entries = self.call("kv/range", timeout=10, **_range(prefix)).get("kvs", [])
        pairs = ([base64.b64decode(e.get(part, "")) for part in ("key", "value")] for e in entries)
        return {key.decode(errors="backslashreplace"): value for key, value in pairs}

    def put(self, key, value):
        self.call("kv/put", key=_encode(key), value=_encode(value))

    def delete(self, prefix):
        self.call("kv/deleterange", **_range(prefix))

    def revision(self):
        return int(self.call("kv/range", key=_encode("?"))["header"]["revision"])

    def close(self):
        for member in self.members:
            self.network.release(member.host)
