"""Nodes that are replaced, restored or given up, and an etcd that is."""

import contextlib
from pathlib import Path

import grpc
import pytest
from harness import DEADLINE, script, wait_until
from queue_test import ONE_DOLLAR, PRICED
from torture.checker import outcome_of
from torture.client import retry
from torture.crash_plan import TAKEOVER_POINT

from cluster.jobs import LOST, SUCCEEDED, UNREACHABLE, Jobs, get, remove

PRICES = {"budget": {"daily_usd": 10}, "prices.m": {"input": 2, "output": 10}}


def test_a_wiped_node_is_a_new_node(cluster, jobs):
    a, b = cluster.start(2)
    running = jobs.hold(a, "key", on=b)
    old_id = b.id()
    b.wipe()

    # It has the old node's name, address and certificate, and must not answer for it.
    b.serve(wait=False)
    wait_until(lambda: "remove" in b.last_words().lower(), "b's complaint")
    assert get(a, key="key").state == UNREACHABLE
    assert jobs.refusal(a, "key", on=b) == ("UNAVAILABLE", "unreachable")
    remove(a, b)
    cluster.start()

    assert b.id() != old_id
    for node in (a, b):
        again = retry(lambda node=node: jobs.start(node, "key", on=b))
        assert (again.id, outcome_of(again)) == (running.id, LOST)
    assert jobs.finish(a, "new", on=b).node == "b"
    assert jobs.launches() == ["key", "new"]


@pytest.mark.parametrize("returns", [True, False])
def test_an_heir_waits_a_while_for_a_drained_node_that_falls_silent(cluster, jobs, returns):
    a, b, c = cluster.add(), cluster.add(), cluster.add()
    a.serve(env={"PERCH_CRASH_AT": TAKEOVER_POINT})
    cluster.start()
    ended = jobs.finish(a, "key", on=b)
    a.ok("drain", "b")
    assert a.rpc.attempt("RemoveNode", node="b")[0] == "UNAVAILABLE"
    a.daemon.wait(DEADLINE)
    b.kill()

    assert get(c, key="key").state == UNREACHABLE
    a.serve()
    assert a.rpc.attempt("RemoveNode", node="b")[0] == "UNAVAILABLE"
    if returns:
        b.serve()

    assert outcome_of(c.rpc.wait(ended)) == (SUCCEEDED if returns else LOST)


def test_a_restored_node_joins_once_the_old_one_is_removed_and_has_its_artifacts(cluster, jobs):
    a, b = cluster.start(2)
    ended = jobs.finish(a, "early", on=b)
    b.ok("backup", cluster.root / "backup.tar")
    late = jobs.finish(a, "late", on=b)
    c = cluster.add()
    c.ok("restore", cluster.root / "backup.tar")

    c.serve(wait=False)
    assert c.daemon.wait(DEADLINE) != 0
    assert "perch node remove --force b" in c.last_words()
    assert get(a, key="early") == ended
    b.wipe()
    remove(a, b)
    lost = get(a, key="early")
    assert outcome_of(lost) == LOST
    c.serve()
    cluster.await_ready([a, c])

    for node in (a, c):
        assert node.api.read(ended.stdout) == b"early"
        assert get(node, key="early") == get(node, id=ended.id) == lost
        assert jobs.start(node, "early", on=b) == lost
        assert [each.id for each in node.api.list().sessions] == [late.id, ended.id]
    assert jobs.launches() == ["early", "late"]


def test_a_restored_nodes_spending_counts_once(cluster):
    a, b = cluster.start(2, PRICES)
    b.run("--on", "b", *PRICED, script(ONE_DOLLAR))
    b.ok("backup", cluster.root / "backup.tar")
    wait_until(lambda: cluster.keys("shared/budgets/"), "b's share")
    a.ok("drain", "b")
    a.ok("node", "remove", "b")
    c = cluster.add(PRICES)
    c.ok("restore", cluster.root / "backup.tar")
    c.serve()

    c.run("--on", "c", *PRICED, script(ONE_DOLLAR))

    assert c.rpc.GetStatus().budget.charged_usd == 2


def test_a_restored_node_gives_way_to_what_happened_after_its_backup(cluster, jobs):
    a, b = cluster.start(2)
    jobs.hold(a, "key", on=b)
    b.run("--chat", "talk", script({"say": "first"}))
    b.ok("backup", cluster.root / "backup.tar")
    ended = jobs.finish(a, "key", on=b)
    a.ok("drain", "b")
    a.ok("node", "remove", "b")
    again = a.run("--chat", "talk", script({"say": "anew"}))
    c = cluster.add()
    c.ok("restore", cluster.root / "backup.tar")
    c.serve()
    cluster.await_ready([a, c])

    assert get(c, key="key") == get(c, id=ended.id) == ended
    assert [each for each in c.api.list().sessions if each.id == ended.id][0].state == ended.state
    # The part of its output that the backup has must not pass for the whole.
    assert c.rpc.attempt("GetArtifact", ref=ended.stdout.ref)[0] == "NOT_FOUND"
    assert [chat.id for chat in c.rpc.ListChats().chats] == [again["chat_id"]]


def test_a_daemon_that_joins_with_a_key_that_is_taken_answers_as_the_others(cluster, jobs):
    (a,) = cluster.start(1)
    ended = jobs.finish(a, "key")
    b = cluster.add()
    settings = b.tables.pop("cluster")
    b.configure({})
    b.serve()
    own = jobs.finish(b, "key")
    jobs.finish(a, "queued")
    b.ok("queue", "pause")
    queued = jobs.start(b, "queued")
    b.stop()

    b.configure({"cluster": settings})
    cluster.start()

    assert get(b, key="key") == jobs.start(b, "key") == ended
    assert get(b, id=own.id) == own
    assert own.id in b.last_words()
    b.ok("queue", "resume")
    assert outcome_of(b.rpc.wait(queued))[0] == "CANCELLED"
    assert jobs.launches() == ["key", "key", "queued"]


def refusal_to_start(node, **settings):
    before = dict(node.tables["cluster"])
    node.configure({"cluster": settings})
    node.serve(wait=False)
    assert node.daemon.wait(DEADLINE) != 0
    node.tables["cluster"] = before
    node.configure({})
    return node.last_words(1)


def test_a_node_that_could_not_serve_does_not_become_a_member(cluster):
    (a,) = cluster.start(1)
    b = cluster.add()

    assert "elsewhere.test" in refusal_to_start(b, advertise="elsewhere.test:7412")
    advertise = b.tables["cluster"]["listen"]
    taken = a.tables["cluster"]["listen"]
    assert "cluster.listen" in refusal_to_start(b, listen=taken, advertise=advertise)

    key = b.root / "key.pem"
    key.write_bytes(Path(b.tables["cluster"]["key"]).read_bytes().replace(b"\n", b"\r"))
    assert "line ends" in refusal_to_start(b, key=str(key))

    assert list(a.view()) == ["a"]


def test_another_prefix_founds_no_second_cluster_and_revives_no_removed_node(cluster):
    a, b = cluster.start(2)
    b.stop()

    assert f'"{cluster.prefix}"' in refusal_to_start(b, prefix=f"{cluster.prefix}x")
    assert not cluster.etcd.keys(f"{cluster.prefix}x")

    cluster.start()
    a.ok("drain", "b")
    a.ok("node", "remove", "b")
    b.await_view(b="REMOVED")
    b.stop()
    assert "was removed" in refusal_to_start(b, prefix=f"{cluster.prefix}x")


@pytest.mark.parametrize("own_cluster", [1], indirect=True)
def test_no_key_launches_again_after_etcd_has_lost_its_data(own_cluster):
    jobs = Jobs(own_cluster)
    a, b = own_cluster.start(2)
    ended = jobs.finish(b, "key")
    owner, other = (a, b) if ended.node == "a" else (b, a)
    # So that placement, if it is asked, chooses the node that does not know the key.
    jobs.hold(owner, "load", on=owner)

    own_cluster.etcd.wipe()

    with contextlib.suppress(grpc.RpcError):
        assert jobs.start(other, "key").id == ended.id
    wait_until(lambda: "cluster.prefix" in str(other.rpc.GetStatus().warnings), "the complaint")
    assert get(owner, key="key") == get(other, key="key") == ended

    for node in (a, b):
        node.stop()
        node.configure({"cluster": {"prefix": "anew"}})
    own_cluster.start()
    assert jobs.finish(other, "key") == ended
    jobs.finish(other, "new")
    assert jobs.launches() == ["key", "load", "new"]
