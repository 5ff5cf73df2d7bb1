"""Three nodes on three etcd members, with etcd's timeouts and perch's lease at their defaults."""

import contextlib
import json
import re
import subprocess
import time
import uuid
from collections import Counter
from statistics import median, quantiles

from cluster.etcd import CLIENT_PORT
from cluster.rig import PEER_PORT, standalone_cluster
from harness import script, wait_until
from paths.proxied import LONG_OUTPUT, TASK, Proxied
from session_benchmarks import TOOLS

ROUNDS = 500
SESSIONS = 500
# Ethernet, IPv4, and TCP with timestamps.
HEADER_BYTES = 66
DELETES = "etcd_mvcc_delete_total"
# Maps a name to the series of etcd's that it sums, over all members.
SERIES = {
    "transactions": r'grpc_server_msg_received_total\{grpc_method="(Txn|Range|Put|DeleteRange)"',
    "lease calls": r'grpc_server_msg_received_total\{grpc_method="Lease',
    "watch messages": r'grpc_server_msg_sent_total\{grpc_method="Watch"',
    "replicated": r"etcd_network_peer_sent_bytes_total",
}


@contextlib.contextmanager
def three_nodes(root):
    with standalone_cluster(root, etcd_flags=()) as cluster:
        cluster.start(3, {"cluster": {"lease": "10s"}})
        yield cluster


def counters(member):
    metrics = member.metrics()
    return Counter(
        {
            name: sum(value for series, value in metrics.items() if re.match(pattern, series))
            for name, pattern in SERIES.items()
        }
    )


def wire_bytes(node, port):
    """Both ways, by the kernel's counts for the connections that the node has made to a port."""
    command = [*node.host.enter, "ss", "-tinH", "dport", "=", f":{port}"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    payload = sum(map(int, re.findall(r"\bbytes_(?:sent|received):(\d+)", text)))
    return payload + HEADER_BYTES * sum(map(int, re.findall(r"\bsegs_(?:out|in):(\d+)", text)))


def totals(cluster):
    """Everything so far. Reading it is no transaction, and crosses no wire."""
    total = Counter(seconds=time.monotonic())
    for member in cluster.etcd:
        total.update(counters(member))
    metrics = cluster.etcd.members[0].metrics()
    total["revisions"] = metrics["etcd_debugging_mvcc_current_revision"]
    total["database"] = metrics["etcd_mvcc_db_total_size_in_use_in_bytes"]
    for node in cluster.nodes:
        total.update(wire=wire_bytes(node, CLIENT_PORT), peers=wire_bytes(node, PEER_PORT))
    return total


def cost_of(cluster, work, idle=None):
    """What `work` adds to the totals, less what `idle` would have in the same time."""
    before = totals(cluster)
    work()
    # The last report of a node's load comes within this.
    time.sleep(1.5)
    cost = totals(cluster)
    cost.subtract(before)
    if idle:
        share = cost["seconds"] / idle["seconds"]
        cost.subtract({name: value * share for name, value in idle.items()})
    return cost


def run(asked, directory, command="true", **spec):
    asked.rpc.wait(asked.rpc.sh(command, directory, str(uuid.uuid4()), **spec))


def member_of(cluster, node):
    """The member to which the node sends its claims."""
    before = {member: counters(member)["transactions"] for member in cluster.etcd}
    for _ in range(20):
        run(node, node.work)
    return max(before, key=lambda member: counters(member)["transactions"] - before[member])


def start_latency(perch):
    with three_nodes(perch.root / "1") as cluster:
        a, b, _ = cluster.nodes
        perch.ok("status")
        claimers = {"stays": a, "forwarded": b}
        members = {way: member_of(cluster, node) for way, node in claimers.items()}
        values = [*cluster.keys("claims/").values(), *cluster.keys("sessions/").values()]
        socket = str(a.home / "perch.sock")
        plan = {
            "single": {"socket": str(perch.home / "perch.sock"), "directory": "/", "node": ""},
            "stays": {"socket": socket, "directory": "/", "node": "a"},
            "forwarded": {"socket": socket, "directory": "/", "node": "b", "forward": True},
        }
        for way, member in members.items():
            plan[f"bare, {way}"] = {
                **{name: a.tables["cluster"][name] for name in ("authority", "certificate", "key")},
                "endpoint": member.endpoint,
                "prefix": "unused/",
                "id": claimers[way].id(),
                "value_bytes": sum(map(len, values)) // len(values),
            }
        leader = cluster.etcd.leader()
        command = [TOOLS / "bench-claims", json.dumps(plan), str(ROUNDS)]
        timer = a.host.popen(command, env={}, stdout=subprocess.PIPE)
        times = json.loads(timer.communicate()[0])
        assert cluster.etcd.leader() is leader, "etcd held an election; measure again"
        assert members == {way: member_of(cluster, node) for way, node in claimers.items()}

    def rows(label, way):
        low, middle, high = quantiles(times[way])
        yield label, middle, "ms", None
        yield "  from its first to its third quartile", high - low, "ms", None

    yield from rows("StartSession on a single daemon", "single")
    for way, member in members.items():
        added = median(times[way]) - median(times["single"])
        role = "the leader" if member is leader else "a follower"
        yield from rows(f"StartSession on a node, {way}", way)
        yield from rows(f"a bare transaction on its member, {role}", f"bare, {way}")
        yield f"added / bare, {way}", added / median(times[f"bare, {way}"]), "x", 3


def etcd_load(perch):
    def rows(title, cost, count):
        for name in ("transactions", "revisions", "lease calls", "watch messages"):
            yield f"{title}: {name}", cost[name] / count, "", None
        yield f"{title}: on the wire to etcd", cost["wire"] / count, "B", None
        yield f"{title}: on the wire to nodes", cost["peers"] / count, "B", None
        yield f"{title}: among etcd's members", cost["replicated"] / count, "B", None

    def stored(under):
        entries = cluster.etcd.keys(f"{cluster.prefix}/{under}")
        return sum(len(key) + len(value) for key, value in entries.items())

    def in_a_row(directory, **spec):
        for _ in range(SESSIONS):
            run(a, directory, **spec)

    def far_apart():
        for _ in range(10):
            run(a, a.work, "sleep 1.5")
            time.sleep(1.5)

    def expire():
        for node in cluster.nodes:
            node.configure({"store": {"retention": "1s", "keys_outlive": "1s"}})
            node.rpc.ReloadConfig()
        # Counting keys would be a transaction.
        leader = cluster.etcd.leader()
        wait_until(lambda: leader.metrics()[DELETES] >= deletes + 2 * sessions, "the expiry")

    with three_nodes(perch.root / "2") as cluster:
        a = cluster.nodes[0]
        idle = cost_of(cluster, lambda: time.sleep(58.5))
        yield from rows("idle node, a minute", idle, 3 * idle["seconds"] / 60)
        yield "node: keys and values", stored("shared/") / 3, "B", None

        stays = cost_of(cluster, lambda: in_a_row(a.work), idle)
        yield from rows("session that stays", stays, SESSIONS)
        live = stored("claims/") + stored("sessions/")
        yield "session: keys and values", live / SESSIONS, "B", None
        yield "session: in a member's database", stays["database"] / SESSIONS, "B", None
        forwarded = cost_of(cluster, lambda: in_a_row("/", node_labels={"node": "b"}), idle)
        yield from rows("forwarded session", forwarded, SESSIONS)
        yield from rows("lone session", cost_of(cluster, far_apart, idle), 10)

        sessions = len(cluster.keys("claims/"))
        deletes = cluster.etcd.leader().metrics()[DELETES]
        yield from rows("expiry of a session", cost_of(cluster, expire, idle), sessions)
        assert not cluster.keys("claims/")


def halt_spread(perch):
    """From the start of a session whose proxy will break a rule, so this is an upper bound."""
    with standalone_cluster(perch.root / "3", etcd_flags=()) as cluster:
        tables = {"cluster": {"lease": "10s"}, "limits": {"stop_grace": "2s"}}
        labs = [Proxied(n, "caveman", popen=n.host.popen) for n in map(cluster.add, [tables] * 3)]
        for lab in labs:
            lab.install("flip-byte", record=False)
            lab.provider.play({"shell": LONG_OUTPUT}, {"text": "Done."}, switches=["--by-turn"])
        nodes = cluster.start()
        times = []
        for node in nodes * 7:
            node.ok("canary", "start", "--arms", "direct=1,caveman=1000000")
            began = time.monotonic()
            session = node.start("--path", "auto", script({"converse": TASK}))
            wait_until(lambda: all(n.rpc.GetCanary().report.canary.halts for n in nodes), "halts")
            times.append(1000 * (time.monotonic() - began))
            assert node.wait(session)["exit_reason"] == "EXIT_REASON_VIOLATION_CONTENT_ALTERED"
            node.ok("canary", "stop")
    yield "a violating session's start to its halt on all", median(times), "ms", None
    yield f"  the longest of {len(times)}", max(times), "ms", 2000


def measure_all(perch):
    yield from start_latency(perch)
    yield from halt_spread(perch)
    yield from etcd_load(perch)


ALL = {"cluster": measure_all}
