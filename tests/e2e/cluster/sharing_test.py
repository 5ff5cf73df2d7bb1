"""Tokens, budgets and canaries hold across nodes, and only nodes pass for nodes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from harness import gate, outcome, script, wait_until
from paths.proxied import TASK, Proxied, route
from queue_test import ONE_DOLLAR, PRICED
from remote import Caller
from small_disk import fill, small_disk
from torture.client import retry

from cluster.certificates import Authority
from cluster.rig import PEER_PORT

BUDGET = {"budget": {"daily_usd": 3}, "prices.m": {"input": 2, "output": 10}}


def token(node, name, role, *flags):
    return node.ok("token", "create", name, "--role", role, *flags).decode().strip()


def test_a_token_holds_on_every_node_from_its_creation_to_its_revocation(cluster):
    a, b, c = cluster.start(3)
    secret = token(a, "reader", "viewer")
    session = a.rpc.sh(gate("never"), a.work)
    watch = Caller(b.api.channel, secret).WatchSession(id=session.id)
    next(watch)
    assert "reader" in c.error("token", "create", "reader", "--role", "viewer")
    c.stop()

    assert b.json("token", "revoke", "reader")["unanswered_nodes"] == ["c"]

    c.serve()
    for node in (a, b, c):
        assert Caller(node.api.channel, secret).attempt("ListSessions")[0] == "UNAUTHENTICATED"
    with pytest.raises(grpc.RpcError) as ended:
        list(watch)
    assert ended.value.code().name == "UNAUTHENTICATED"


def test_a_node_whose_disk_is_full_refuses_a_revoked_token_and_no_other(cluster):
    a, b = cluster.add(), cluster.add()
    with small_disk(b.home):
        b.configure({})
        cluster.start()
        revoked, kept = (Caller(b.api.channel, token(a, name, "viewer")) for name in ("x", "y"))
        # An open journal has room set aside.
        b.stop()
        fill(b.home)
        b.serve()

        assert a.rpc.RevokeToken(name="x").unanswered_nodes == ["b"]

        wait_until(lambda: revoked.attempt("GetCaller")[0] == "UNAUTHENTICATED", "the refusal")
        assert kept.attempt("GetCaller")[0] == "OK"
        b.kill()


def test_tokens_that_nodes_make_at_once_are_all_kept_and_a_name_is_given_once(cluster):
    nodes = cluster.start(3)

    def create(number):
        fields = {"name": f"name{number // 3}", "role": "ROLE_VIEWER"}
        return nodes[number % 3].rpc.attempt("CreateToken", **fields)[0]

    with ThreadPoolExecutor(12) as pool:
        codes = list(pool.map(create, range(12)))

    assert sorted(codes) == ["ALREADY_EXISTS"] * 8 + ["OK"] * 4
    assert [len(node.rpc.ListTokens().tokens) for node in nodes] == [4] * 3


def test_a_passed_call_keeps_its_callers_name_tenant_and_policy(cluster):
    allowed = {"tenants.ci": {"directories": [str(cluster.shared)], "rights": ["command"]}}
    a, b, _ = cluster.add(allowed), cluster.add(allowed), cluster.add()
    cluster.start()
    caller = Caller(a.api.channel, token(a, "robot", "orchestrator", "--tenant", "ci"))
    foreign = b.rpc.wait(b.rpc.sh("echo secret", b.work))

    def start(node, directory):
        spec = {"command": {"argv": ["true"]}, "workspace": {"directory": str(directory)}}
        return {"spec": {**spec, "node_labels": {"node": node}}}

    session = caller.wait(caller.StartSession(**start("b", cluster.shared)).session)

    assert (session.node, session.tenant, session.caller) == ("b", "ci", "robot")
    assert [each.id for each in caller.ListSessions().sessions] == [session.id]
    assert caller.attempt("StartSession", **start("b", b.work))[0] == "PERMISSION_DENIED"
    assert caller.attempt("StartSession", **start("c", cluster.shared))[0] == "PERMISSION_DENIED"
    assert caller.attempt("GetSession", id=foreign.id)[0] == "NOT_FOUND"
    assert caller.attempt("ReadArtifact", ref=foreign.stdout.ref)[0] == "NOT_FOUND"
    assert caller.attempt("GetSession", id=foreign.id, tenant="local")[0] == "PERMISSION_DENIED"
    assert caller.attempt("DrainNode", mode="DRAIN_MODE_ON")[0] == "PERMISSION_DENIED"


def test_the_cluster_port_serves_only_a_certificate_of_the_clusters_authority(cluster):
    (a,) = cluster.start(1)
    visitor = cluster.add_host()
    address = visitor.tunnel(cluster.root / "tunnel", PEER_PORT, a.host.address)
    ours = cluster.etcd.authority

    def ask(authority, node_id):
        files = authority.issue(visitor.address)[::-1] if authority else []
        pem = [Path(path).read_bytes() for path in (ours.certificate, *files)]
        options = [("grpc.ssl_target_name_override", a.host.address)]
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(*pem), options) as channel:
            caller = Caller(channel)
            caller.metadata = [("perch-node", node_id)]
            return caller.attempt("ListSessions")[0]

    assert ask(ours, a.id()) == "OK"
    assert ask(None, a.id()) == "UNAVAILABLE"
    assert ask(Authority(cluster.root / "other"), a.id()) == "UNAVAILABLE"
    assert ask(ours, "another") == "UNAVAILABLE"


def test_a_daemon_that_joins_brings_its_keys_and_the_first_its_tokens(cluster):
    a, b = cluster.add(), cluster.add()
    secrets, sessions = {}, {}
    for node in (a, b):
        table = node.tables.pop("cluster")
        node.configure({})
        node.serve()
        secrets[node] = token(node, f"of-{node.name}", "viewer")
        sessions[node] = node.rpc.wait(node.rpc.sh("true", "/", f"key-{node.name}"))
        node.stop()
        node.configure({"cluster": table})
        node.serve()
    cluster.await_ready()

    for node, other in ((a, b), (b, a)):
        assert other.rpc.sh("true", "/", f"key-{node.name}").id == sessions[node].id
        assert Caller(node.api.channel, secrets[a]).attempt("ListSessions")[0] == "OK"
        assert Caller(node.api.channel, secrets[b]).attempt("ListSessions")[0] == "UNAUTHENTICATED"

    b.stop()
    del b.tables["cluster"]
    b.configure({})
    assert "is a node of a cluster" in b.error("serve")


def test_one_budget_holds_for_all_nodes_at_once_and_through_restarts(cluster):
    nodes = cluster.start(3, BUDGET)

    def run(number):
        return outcome(nodes[number % 3].run(*PRICED, script({"sleep": 0.2}, ONE_DOLLAR)))[1]

    with ThreadPoolExecutor(12) as pool:
        reasons = list(pool.map(run, range(12)))
    for node in nodes:
        node.kill()
    cluster.start()

    assert sorted(reasons) == ["BUDGET_EXHAUSTED"] * 9 + ["COMPLETED"] * 3
    assert [run(number) for number in range(3)] == ["BUDGET_EXHAUSTED"] * 3
    assert sum(len(node.launches()) for node in nodes) == 3
    assert [node.rpc.GetStatus().budget.charged_usd for node in nodes] == [3] * 3


def test_what_one_node_reserves_and_does_not_spend_goes_to_another(cluster):
    a, b = cluster.start(2, BUDGET)
    holder = a.start(*PRICED, "--reserve", "2.5", script({"run": gate("go")}, ONE_DOLLAR))
    a.await_state(holder, "RUNNING")
    waiting = b.start(*PRICED, "Hello")

    assert b.waits_for(waiting) == "BUDGET"
    assert b.rpc.GetStatus().budget.reserved_usd == 2.5
    (a.work / "go").touch()
    assert outcome(b.wait(waiting))[0] == "SUCCEEDED"


def test_a_removed_node_is_charged_what_it_had_reserved(cluster):
    a, b = cluster.start(2, BUDGET)
    b.await_state(b.start(*PRICED, "--reserve", "2.5", script({"run": gate("never")})), "RUNNING")
    waiting = a.start(*PRICED, "Hello")
    b.wipe()

    retry(lambda: a.rpc.RemoveNode(node="b", force=True))

    assert outcome(a.wait(waiting))[1] == "BUDGET_EXHAUSTED"
    assert a.rpc.GetStatus().budget.charged_usd == 2.5


def proxied_nodes(cluster, count, tables=None):
    """Each has a sound proxy, and a provider on its own host."""
    labs = []
    for _ in range(count):
        node = cluster.add({"agents.claude": {"model": "claude-sonnet-4-5"}, **(tables or {})})
        labs.append(Proxied(node, "caveman", popen=node.host.popen))
        replies = [{"shell": "seq 1000 1999"}, {"text": "Done."}]
        labs[-1].provider.play(*replies, switches=["--by-turn", "--bill", "prefix"])
    return labs


def test_one_canary_counts_every_nodes_sessions_and_is_steered_from_any(cluster):
    labs = proxied_nodes(cluster, 2)
    # One digest, since units of another proxy would not count together.
    for lab in labs:
        lab.install(record=False)
    a, b = cluster.start()
    canary = a.json("canary", "start", "--arms", "direct=1,caveman=1000000")["canary"]

    sessions = [lab.run(path="auto") for lab in labs * 2]
    b.ok("canary", "ramp", "--arms", "caveman=0")
    sessions.append(labs[0].run(path="auto"))

    assert [route(session)[0] for session in sessions] == ["CAVEMAN"] * 4 + ["DIRECT"]
    assert {session["assignment"]["canary_id"] for session in sessions} == {canary["id"]}

    def units(node):
        return [arm["totals"]["units"] for arm in node.json("canary", "status")["arms"]]

    wait_until(lambda: units(a) == units(b) == ["1", "4"], "the same totals on both nodes")
    b.ok("canary", "stop")
    assert "assignment" not in labs[0].run(path="auto")


def test_a_violation_on_one_node_halts_the_arm_on_another_even_for_a_session_that_waits(cluster):
    sound, faulty = proxied_nodes(cluster, 2, {"queue": {"max_running": 1}})
    faulty.install("flip-byte")
    a, _ = cluster.start()
    a.ok("canary", "start", "--arms", "direct=1,caveman=1000000")
    a.rpc.sh(gate("go"), a.work)
    waiting = a.start("--path", "auto", script({"converse": TASK}))

    violated = faulty.run(path="auto")

    assert outcome(violated)[1] == "VIOLATION_CONTENT_ALTERED"
    wait_until(lambda: a.json("canary", "status")["canary"]["halts"], "the halt")
    (a.work / "go").touch()
    assert route(a.wait(waiting)) == ("DIRECT", "ARM_HALTED")
    assert sound.run(path="auto")["assignment"]["chances"] == {"direct": 1, "caveman": 0}
    assert sound.starts() == []
    arm = a.json("canary", "status")["arms"][1]
    assert arm["violations"][0]["session_id"] == violated["id"]
