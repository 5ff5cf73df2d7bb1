"""What perch has acknowledged, served or returned is still there when only synced data is."""

import subprocess
import sys

import pytest
from api import State, messages
from harness import wait_until
from torture.crash_plan import POINTS, CrashPlan
from torture.disk import Disk, has_address_sanitizer
from torture.driver import Driver, Options
from torture.rig import Rig

pytestmark = pytest.mark.skipif(
    has_address_sanitizer(), reason="the address sanitizer must come before any preloaded library"
)

# The state and the possible numbers of launches, after a power loss at each point.
AFTER_LOSS_AT = {
    "daemon.after_claim": [("SUCCEEDED", 1)],
    "daemon.after_admit": [("SUCCEEDED", 1)],
    "daemon.after_spawn": [("SUCCEEDED", 1)],
    # At these two points the keeper runs on, and gets as far as it gets.
    "daemon.after_launch": [("SUCCEEDED", 1), ("LOST", 0), ("LOST", 1)],
    "daemon.before_running": [("SUCCEEDED", 1), ("LOST", 0), ("LOST", 1)],
    "daemon.after_cancel": [("LOST", 1)],
    "daemon.after_seal": [("SUCCEEDED", 1)],
    "daemon.after_commit": [("SUCCEEDED", 1)],
    "keeper.before_marker": [("SUCCEEDED", 1)],
    "keeper.after_marker": [("LOST", 0)],
    "keeper.spawned": [("LOST", 0), ("LOST", 1)],
    "keeper.before_exit_file": [("LOST", 1)],
    "keeper.after_exit_file": [("SUCCEEDED", 1)],
}


@pytest.fixture
def rig(perch):
    with Rig(perch, cgroup="off") as instance:
        yield instance


def reboot(rig, disk):
    disk.lose_power()
    rig.node.start()


def test_the_disk_keeps_what_was_synced_and_nothing_else(rig):
    disk = Disk(rig.node)
    program = """
import os
from pathlib import Path
def sync(name):
    descriptor = os.open(name, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
def write(name, text):
    Path(name).write_text(text)
    sync(name)
for name in ("overwritten", "deleted", "old-name", "inode-donor"):
    write(name, name)
os.rename("old-name", "new-name")
os.unlink("inode-donor")
Path("content-unsynced").write_text("lost")
sync(".")
Path("overwritten").write_text("lost")
os.unlink("deleted")
write("name-unsynced", "lost")
"""
    subprocess.run([sys.executable, "-c", program], cwd=disk.home, env=disk.variables, check=True)
    disk.lose_power()

    (disk.home / "config.toml").unlink()
    assert {path.name: path.read_text() for path in disk.home.iterdir()} == {
        "overwritten": "overwritten",
        "deleted": "deleted",
        "new-name": "old-name",
        "content-unsynced": "",
    }


@pytest.mark.parametrize("point", POINTS)
def test_every_promise_holds_after_a_power_loss_at_a_crash_point(rig, point):
    disk = Disk(rig.node)
    history = rig.run_into(CrashPlan(point))
    wait_until(disk.is_off, "the crash point")
    reboot(rig, disk)

    assert (rig.finish(history), rig.launches(history)) in AFTER_LOSS_AT[point]
    assert rig.violations() == []


def test_a_paused_queue_stays_paused_and_keeps_its_sessions_and_cancels(rig):
    disk = Disk(rig.node)
    rig.node.start()
    rig.client.pause_queue()
    reboot(rig, disk)
    waiting, cancelled = rig.add("waiting"), rig.add("cancelled")
    for history in rig.histories:
        rig.client.submit(history)
    rig.client.cancel(cancelled)
    reboot(rig, disk)

    assert rig.finish(cancelled) == "CANCELLED"
    request = messages.GetSessionRequest(key="waiting")
    session = rig.client.call(rig.client.api.sessions.GetSession, request).session
    assert (session.id, session.state) == (waiting.ids[0], State.SESSION_STATE_QUEUED)
    assert rig.node.perch.waits_for(session.id) == "PAUSED"
    assert rig.launches(waiting) == 0


def test_the_directory_of_a_session_that_never_launched_does_not_come_back(rig):
    disk = Disk(rig.node)
    rig.node.start()
    rig.client.pause_queue()
    parked = rig.add("key", word="from-the-environment")
    rig.client.submit(parked)
    disk.write_back(rig.node.sessions)
    rig.client.cancel(parked)
    assert rig.finish(parked) == "CANCELLED"
    reboot(rig, disk)

    assert rig.violations() == []


def lose_power_while_running(rig, disk):
    history = rig.add("key", gated=True)
    rig.client.submit(history)
    rig.watch_first_part(history)
    reboot(rig, disk)
    rig.open_gate()
    rig.finish(history)


def lose_power_after_the_result(rig, disk):
    """Its stdout is an artifact file, and its stderr is inline in the journal."""
    assert rig.finish(rig.add("key")) == "SUCCEEDED"
    assert len(list(disk.home.glob("artifacts/*/*"))) == 1
    reboot(rig, disk)


@pytest.mark.parametrize("scenario", [lose_power_while_running, lose_power_after_the_result])
def test_what_a_client_was_given_is_still_there(rig, scenario):
    disk = Disk(rig.node)
    rig.node.start()
    scenario(rig, disk)
    assert rig.violations() == []


@pytest.mark.parametrize(
    ("unsynced", "scenario", "violation"),
    [
        ("*.log", lose_power_while_running, "named more than one session"),
        ("sessions", lose_power_while_running, "launched 2 times"),
        ("stdout", lose_power_while_running, "bytes served of stdout are not the 0 stored"),
        ("art_*", lose_power_after_the_result, "its result cannot be read"),
        ("artifacts", lose_power_after_the_result, "its result cannot be read"),
    ],
)
def test_a_missing_sync_is_caught(rig, unsynced, scenario, violation):
    disk = Disk(rig.node, unsynced)
    rig.node.start()
    scenario(rig, disk)
    assert violation in "\n".join(rig.violations())


def test_every_promise_holds_under_random_power_losses_and_kills(perch):
    options = Options(sessions=150, kills=25, seed=3, faults=("power", "power", "daemon", "keeper"))
    report = Driver(perch, options).run()

    assert report.violations == [], str(report)
    assert report.kills["power"] > 1
    assert "SUCCEEDED" in report.outcomes()
