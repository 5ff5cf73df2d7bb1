"""One fault at a time, and exactly what callers see of it."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from api import State
from harness import DEADLINE, wait_until
from torture.checker import outcome_of
from torture.client import retry

from cluster.jobs import LOST, SUCCEEDED, UNREACHABLE, Jobs, get, remove


def leases(cluster):
    return {lease["ID"] for lease in cluster.etcd.call("lease/leases").get("leases", [])}


def test_without_a_quorum_new_keys_are_refused_and_running_sessions_go_on(own_cluster):
    jobs = Jobs(own_cluster)
    a, b = own_cluster.start(2)
    running = jobs.hold(a, "old", on=a)
    killed = own_cluster.etcd.members[:2]
    for member in killed:
        member.kill()

    assert jobs.refusal(a, "new") == ("UNAVAILABLE", "no-quorum")
    a.await_view(a="IMPAIRED")
    assert jobs.start(a, "old", on=a).id == running.id
    a.kill()
    a.serve()
    assert jobs.finish(a, "old", on=a).id == running.id
    assert jobs.launches() == ["old"]

    killed[0].start()
    jobs.finish(b, "new")
    assert jobs.launches() == ["old", "new"]


@pytest.mark.parametrize("harm", ["kill", "pause"])
def test_keys_are_claimed_across_the_loss_of_etcds_leader(own_cluster, harm):
    jobs = Jobs(own_cluster)
    a, b = own_cluster.start(2)
    before = jobs.finish(a, "before", on=a)

    getattr(own_cluster.etcd.leader(), harm)()

    assert jobs.finish(a, "after", on=b).node == "b"
    assert jobs.finish(b, "before", on=a) == before
    assert jobs.launches() == ["before", "after"]


def test_a_node_that_is_paused_past_its_lease_keeps_its_keys(cluster, jobs):
    a, b = cluster.start(2)
    running = jobs.hold(a, "key")
    owner, other = (a, b) if running.node == "a" else (b, a)
    held = leases(cluster)

    owner.pause()
    wait_until(lambda: len(held & leases(cluster)) <= 1, "the end of the lease")

    # The other node is free, and fits the request.
    assert get(other, key="key").state == UNREACHABLE
    assert jobs.refusal(other, "key") == ("UNAVAILABLE", "unreachable")
    assert jobs.finish(other, "meanwhile").node == other.name
    owner.resume()
    assert jobs.finish(other, "key").id == running.id
    assert jobs.finish(other, "later", on=owner).node == owner.name
    assert jobs.launches() == ["key", "meanwhile", "later"]


def test_a_start_that_waited_in_a_paused_node_finds_the_key_taken(cluster, jobs):
    a, b = cluster.start(2)
    a.pause()
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(retry, lambda: jobs.start(a, "key"))
        try:
            b.await_view(a="UNREACHABLE")
            ended = jobs.finish(b, "key")
        finally:
            a.resume()

        assert late.result() == ended
    assert jobs.launches() == ["key"]


@pytest.mark.parametrize("fault", ["partition", "kill"])
def test_a_session_is_unreachable_and_then_back(cluster, jobs, fault):
    a, b = cluster.start(2)
    running = jobs.hold(a, "key", on=b)
    watch = a.api.watch(running)
    states = (response.session.state for response in watch if response.HasField("session"))
    assert State.SESSION_STATE_RUNNING in states
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(a.rpc.wait, running)
        cluster.isolate(b) if fault == "partition" else b.kill()

        assert next(states) == UNREACHABLE
        seen = get(a, id=running.id)
        assert (seen.state, seen.key, seen.node) == (UNREACHABLE, "key", "b")
        timed_out = a.rpc.WaitSession(id=running.id, timeout={"nanos": 1000}).session
        assert timed_out.state == UNREACHABLE
        assert a.api.list().unanswered_nodes == ["b"]
        assert a.rpc.attempt("CancelSession", id=running.id)[0] == "UNAVAILABLE"
        assert not waiting.done()

        jobs.release("key")
        cluster.heal() if fault == "partition" else b.serve()
        ended = waiting.result()
    rest = list(watch)
    assert outcome_of(ended) == SUCCEEDED
    assert rest[-1].session == ended
    assert b"".join(response.event.output.data for response in rest) == b"key"
    assert jobs.launches() == ["key"]


@pytest.mark.parametrize("fault", ["partition", "kill"])
def test_removal_makes_sessions_lost_and_the_node_cannot_come_back_to_run_them(
    cluster, jobs, fault
):
    a, b = cluster.add(), cluster.add({"queue": {"max_running": 1}})
    cluster.start()
    running = jobs.hold(a, "running", on=b)
    queued = jobs.start(a, "queued", on=b)
    assert queued.state == State.SESSION_STATE_QUEUED
    cluster.isolate(b) if fault == "partition" else b.kill()

    remove(a, b)

    lost = {session.key: a.rpc.wait(session) for session in (running, queued)}
    assert [outcome_of(session) for session in lost.values()] == [LOST, LOST]
    cluster.heal() if fault == "partition" else b.serve()
    b.await_view(b="REMOVED")
    # That makes room on b for the queued one.
    jobs.release("running")
    wait_until(lambda: not b.keepers(), "the end of b's keepers")
    for key, session in lost.items():
        assert retry(lambda key=key: jobs.start(a, key, on=b)) == session
        assert get(a, key=key) == session
    assert jobs.refusal(b, "new", on=b)[0] in ("UNAVAILABLE", "FAILED_PRECONDITION")
    assert jobs.finish(a, "new").node == "a"
    assert jobs.launches() == ["running", "new"]


@pytest.mark.parametrize("asked", ["a", "b"])
@pytest.mark.parametrize(("point", "claims"), [("before", 0), ("after", 1)])
def test_a_key_launches_once_after_a_crash_beside_its_claim(cluster, jobs, point, claims, asked):
    a, b = cluster.add(), cluster.add()
    b.serve(env={"PERCH_CRASH_AT": f"cluster.{point}_claim"})
    cluster.start()

    assert jobs.refusal({"a": a, "b": b}[asked], "key", on=b)[0] == "UNAVAILABLE"

    assert b.daemon.wait(DEADLINE) == -signal.SIGKILL
    assert len(cluster.keys("claims/")) == claims
    assert jobs.launches() == []
    b.serve()
    ended = jobs.finish(a, "key", on=b)
    assert jobs.finish(b, "key", on=b) == ended
    assert set(cluster.keys("sessions/")) == {f"sessions/local/{ended.id}"}
    assert jobs.launches() == ["key"]


def test_a_claim_whose_reply_is_lost_still_launches_once(cluster, jobs):
    a, b = cluster.start(2)
    cluster.network.drop(cluster.etcd, a)

    assert jobs.refusal(a, "key", on=a) == ("UNAVAILABLE", "no-quorum")

    assert set(cluster.keys("claims/")) == {"claims/local/key"}
    assert jobs.launches() == []
    cluster.heal()
    assert jobs.finish(b, "key", on=a).node == "a"
    assert jobs.launches() == ["key"]


BRIEF = {"store": {"retention": "1s", "keys_outlive": "1s"}}


def test_claims_expire_with_retention(cluster, jobs):
    a, b = cluster.start(2, BRIEF)
    running = jobs.hold(a, "running", on=a)
    before = set(cluster.keys())
    assert {"claims/local/running", f"sessions/local/{running.id}"} <= before

    for number in range(6):
        jobs.release(f"key{number}")
        first = jobs.start(a, f"key{number}", on=(a, b)[number % 2])
    a.rpc.sh("true", a.work)
    assert "claims/local/key5" in cluster.keys("claims/")

    wait_until(lambda: set(cluster.keys()) == before, "the expiry of the ended sessions' claims")
    assert jobs.start(b, "running", on=a).id == running.id
    assert jobs.hold(b, "key5", on=a).id != first.id


def test_the_claims_of_a_removed_node_expire_too(cluster, jobs):
    a, b = cluster.start(2, BRIEF)
    jobs.hold(a, "key", on=b)
    b.wipe()

    remove(a, b)

    wait_until(lambda: not cluster.keys("claims/") and not cluster.keys("sessions/"), "expiry")


def test_a_claim_that_became_no_session_expires_too(cluster, jobs):
    a = cluster.add(BRIEF)
    a.serve(env={"PERCH_CRASH_AT": "cluster.after_claim"})
    jobs.refusal(a, "key")
    a.daemon.wait(DEADLINE)
    assert cluster.keys("claims/")

    a.serve()

    wait_until(lambda: not cluster.keys("claims/") and not cluster.keys("sessions/"), "expiry")


def test_a_refused_request_leaves_its_key_to_any_node(cluster, jobs):
    a, b = cluster.start(2)
    trial = {"canary_id": "0" * 20, "arm": "direct", "task": "task"}
    spec = {"command": {"argv": ["true"]}, "workspace": {"directory": str(cluster.shared)}}
    spec |= {"trial": trial, "node_labels": {"node": "a"}}

    assert a.rpc.attempt("StartSession", key="key", spec=spec)[0] == "FAILED_PRECONDITION"

    assert not cluster.keys("claims/") and not cluster.keys("sessions/")
    assert jobs.finish(a, "key", on=b).node == "b"
