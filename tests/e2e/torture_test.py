"""Crashes at every named point, seeded runs under random faults, and tests of the checker."""

import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from harness import wait_until
from torture import jobs
from torture.crash_plan import (
    ARCHIVE_POINTS,
    CLUSTER_POINTS,
    DAEMON_POINTS,
    FETCH_POINTS,
    GATEWAY_POINTS,
    POINTS,
    STORE_POINTS,
    TAKEOVER_POINT,
    CrashPlan,
)
from torture.driver import Driver, Options
from torture.node import stat_fields
from torture.rig import Rig

both_containments = pytest.mark.parametrize("cgroup", ["auto", "off"])


@pytest.fixture
def cgroup():
    return "auto"


@pytest.fixture
def rig(perch, cgroup):
    with Rig(perch, cgroup) as instance:
        yield instance


def test_the_plans_know_every_crash_point_in_the_source():
    root = Path(__file__).parents[2]
    folders = ["artifacts", "base", "executors", "policy", "routing", "supervisor"]
    source = "".join(path.read_text() for name in folders for path in (root / name).rglob("*.cc"))
    assert set(re.findall(r'CrashPoint\("([^"]+)"', source)) == {
        *POINTS,
        *CLUSTER_POINTS,
        *FETCH_POINTS,
        *GATEWAY_POINTS,
        *STORE_POINTS,
        *ARCHIVE_POINTS,
        TAKEOVER_POINT,
        # backup_test.py crashes at these.
        "restore.after_unpack",
        "restore.after_move",
    }


@pytest.mark.parametrize("word", ["", "from-the-environment"])
@pytest.mark.parametrize("point", DAEMON_POINTS)
def test_a_session_outlives_a_daemon_that_crashes(rig, point, word):
    history = rig.run_into(CrashPlan(point), word=word)
    assert rig.node.end_daemon(), "the crash point did not fire"
    rig.node.start()
    if point == "daemon.after_cancel":
        # The gate stays shut and the cancel is not sent again: only the stored one can end it.
        assert rig.finish(history) == "CANCELLED"
    else:
        assert rig.finish(history) == "SUCCEEDED"

    assert rig.launches(history) == 1
    assert rig.violations() == []


@both_containments
@pytest.mark.parametrize(
    ("point", "state", "launches"),
    [
        ("keeper.before_marker", "BLOCKED", [0]),
        ("keeper.after_marker", "LOST", [0]),
        # The executor dies with its keeper, before or after its first command.
        ("keeper.spawned", "LOST", [0, 1]),
        ("keeper.before_exit_file", "LOST", [1]),
    ],
)
def test_a_keeper_that_crashes_never_causes_a_second_launch(rig, point, state, launches):
    history = rig.run_into(CrashPlan(point), prelude=jobs.CHILDREN[-1])

    assert rig.finish(history) == state
    assert history.result.launched == (state == "LOST")
    assert rig.launches(history) in launches
    assert rig.violations() == []


def test_a_keeper_that_crashes_after_its_exit_file_loses_nothing(rig):
    history = rig.add("key", gated=True)
    rig.node.start(CrashPlan("keeper.after_exit_file"))
    rig.client.submit(history)
    rig.watch_first_part(history)
    [keeper] = rig.node.keepers()
    # A stopped daemon cannot reap the keeper, whose wait status then shows that the point fired.
    rig.node.daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: stat_fields(rig.node.daemon.pid)[0] == "T")
    rig.open_gate()
    wait_until(lambda: stat_fields(keeper)[0] == "Z")
    wait_status = int(stat_fields(keeper)[49])
    rig.node.daemon.send_signal(signal.SIGCONT)

    assert wait_status == signal.SIGKILL
    assert rig.finish(history) == "SUCCEEDED"
    assert rig.violations() == []


@pytest.mark.parametrize(
    ("remove_marker", "state", "violations"),
    [(False, "LOST", []), (True, "SUCCEEDED", ["key: launched 2 times"])],
)
def test_the_start_marker_is_what_prevents_a_second_launch(rig, remove_marker, state, violations):
    history = rig.add("key", gated=True)
    rig.node.start(CrashPlan("daemon.after_launch"))
    rig.send_into_crash(history)
    assert rig.node.end_daemon()
    rig.await_launch(history)
    assert rig.node.kill_keepers(rig.node.keepers()) == 1
    if remove_marker:
        [marker] = rig.node.sessions.glob("*/started")
        marker.unlink()
    rig.open_gate()
    rig.node.start()

    assert rig.finish(history) == state
    assert rig.violations()[:1] == violations


def test_the_checker_notices_wrong_bytes_repeats_unexplained_losses_and_leftovers(rig):
    rig.node.start()
    wrong, repeated, lost = rig.add("wrong"), rig.add("repeated"), rig.add("lost", gated=True)
    rig.client.submit(lost)
    rig.watch_first_part(lost)
    rig.node.kill_keepers(rig.node.keepers())
    for history in rig.histories:
        rig.finish(history)

    wrong.job = replace(wrong.job, word="never printed")
    repeated.watched[jobs.STDERR].add(0, b"again")
    rig.node.killed_keepers.clear()
    (rig.node.sessions / "stray").mkdir()
    rig.client.api.sh(jobs.FOREVER)

    found = "\n".join(rig.violations())
    assert "wrong: stdout holds" in found
    assert "repeated: the watch of stderr has gaps or repeats" in found
    assert "repeated: the 105 bytes served of stderr are not the 100 stored" in found
    assert "lost: ended as ('LOST', 'KEEPER_LOST'), which nothing explains" in found
    assert "stray is left" in found
    assert re.search(r"process \d+ is left", found)


@both_containments
def test_every_promise_holds_under_random_faults(perch, cgroup):
    report = Driver(perch, Options(sessions=200, kills=30, seed=1, cgroup=cgroup)).run()

    assert report.violations == [], str(report)
    assert report.kills.total() >= 30
    assert {"SUCCEEDED", "FAILED", "CANCELLED"} <= set(report.outcomes())


def test_killing_only_daemons_loses_no_session(perch):
    options = Options(sessions=100, kills=20, seed=2, faults=("daemon", "restart"))
    report = Driver(perch, options).run()

    assert report.violations == [], str(report)
    assert report.kills.total() >= 20
    assert "LOST" not in report.outcomes()
