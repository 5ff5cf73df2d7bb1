"""A home on a small file system of its own, which the tests fill."""

import contextlib
import os
import subprocess

import pytest
from harness import Perch, gate, is_running, outcome, read_pid, wait_until
from small_disk import fill, small_disk


@pytest.fixture
def small(perch):
    with (
        small_disk(perch.root / "disk") as disk,
        contextlib.closing(Perch(perch.root, home=disk / "home")) as instance,
    ):
        yield instance


@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_refuses_work_lets_cancel_through_and_recovers(small, restart):
    earlier = small.sh("echo earlier")
    writer = small.start("--", "sh", "-c", f"{gate('go')}; touch writing; seq 500000")
    # Its record is larger than the rest of any page that the journal has already been given.
    sleeper = small.start("--", "sh", "-c", "echo $$ > pid; exec sleep 600", "x" * 20000)
    pid = read_pid(small.work / "pid")
    small.await_state(writer, "RUNNING")
    filler = fill(small.home.parent)
    (small.work / "go").touch()
    wait_until((small.work / "writing").exists)
    if restart:
        small.kill_daemon()

    assert "is full" in small.error("run", "--", "true")
    assert "is full" in small.json("status")["store_error"]
    small.ok("cancel", "--detach", sleeper)
    wait_until(lambda: not is_running(pid))
    assert small.cat(earlier["stdout"]) == b"earlier\n"
    assert small.show(writer)["state"] == "SESSION_STATE_RUNNING"

    filler.unlink()
    assert outcome(small.wait(sleeper))[0] == "CANCELLED"
    expected = "".join(f"{n}\n" for n in range(1, 500001)).encode()
    assert small.cat(small.wait(writer)["stdout"]) == expected
    assert outcome(small.sh("true"))[0] == "SUCCEEDED"
    small.kill_daemon()
    assert len(small.json("ls")["sessions"]) == 4


def test_output_that_leaves_no_room_for_a_copy_is_still_stored(small):
    data = os.urandom(10 << 20)
    (small.work / "data").write_bytes(data)
    assert small.cat(small.run("--", "cat", "data")["stdout"]) == data


def test_output_is_compressed_whenever_its_compressed_copy_fits(small):
    subprocess.run(["mount", "-o", "remount,size=40m", small.home.parent], check=True)
    session = small.sh("yes | head -c 25000000")
    assert int(small.json("stat", session["stdout"]["ref"])["artifact"]["stored_bytes"]) < 100_000


def test_a_large_put_leaves_the_last_of_the_disk_to_sessions(small):
    assert "kept for sessions" in small.error("put", stdin=os.urandom(5 << 20))
    small.ok("put", stdin=b"small enough for the journal")
    assert outcome(small.sh("true"))[0] == "SUCCEEDED"


def test_a_purge_frees_a_disk_too_full_to_record_it(small):
    stdout = small.sh("head -c 5000000 /dev/urandom")["stdout"]
    wait_until(lambda: not any((small.home / "sessions").iterdir()))
    fill(small.home.parent)
    # The next daemon cannot open its journal for writing.
    small.kill_daemon()

    small.ok("purge", "--all")
    assert "purged" in small.error("cat", stdout["ref"])
    assert outcome(small.sh("true"))[0] == "SUCCEEDED"


@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_can_be_backed_up(small, restart):
    content = os.urandom(3 << 20)
    ref = small.ok("put", stdin=content).decode().strip()
    fill(small.home.parent)
    if restart:
        small.kill_daemon()

    small.ok("backup", "backup.tar")

    with contextlib.closing(Perch(small.root, home=small.root / "other")) as other:
        other.ok("restore", "backup.tar")
        assert other.ok("cat", ref) == content
