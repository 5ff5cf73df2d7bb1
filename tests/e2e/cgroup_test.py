"""Limits that the kernel enforces, where cgroup v2 delegates the memory and pids controllers."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BIN, DEADLINE, gate, is_running, kill_and_wait, outcome, read_pid, wait_until

UNMARKED_ORPHAN = "(setsid env -i /bin/sh -c 'echo $$ > pid; exec sleep 600' &)"


def delegated_cgroup():
    """This process's cgroup or the one above, if this user may hand out both controllers there."""
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    directory = Path("/sys/fs/cgroup", own)
    for candidate in (directory, directory.parent):
        if os.access(candidate / "cgroup.procs", os.W_OK):
            controllers = (candidate / "cgroup.subtree_control").read_text().split()
            if {"memory", "pids"} <= set(controllers):
                return candidate
    return None


def children(cgroup):
    return [path for path in cgroup.iterdir() if path.is_dir()]


@pytest.fixture
def parent(perch):
    """The daemon's `limits.cgroup`. Every test must leave it empty."""
    delegated = delegated_cgroup()
    if delegated is None:
        pytest.skip("blocked: cgroup v2 delegates no memory and pids controllers to this user")
    directory = Path(tempfile.mkdtemp(prefix="perch-test-", dir=delegated))
    perch.configure({"limits": {"cgroup": str(directory)}})
    assert perch.json("status")["containment"] == "CONTAINMENT_CGROUP_WITH_LIMITS"
    yield directory
    perch.close()
    assert children(directory) == []
    directory.rmdir()


def counter(path, name):
    return int(dict(line.split() for line in path.read_text().splitlines())[name])


def test_a_memory_breach_ends_that_session_alone(perch, parent):
    flags = ["--max-memory", "50MiB"]
    bystander = perch.start(*flags, "--", "sh", "-c", gate("done"))
    hog = f"{sys.executable} -c \"data = b'x' * 200_000_000\""
    session = perch.sh(f"{UNMARKED_ORPHAN}; {gate('pid')}; {hog}; echo survived", *flags)

    assert (outcome(session), session["signal"]) == (("FAILED", "MEMORY_LIMIT"), 9)
    assert perch.cat(session["stdout"]) == b""
    assert counter(parent / "memory.events", "oom_kill") > 0
    assert not is_running(read_pid(perch.work / "pid"))
    (perch.work / "done").touch()
    assert outcome(perch.wait(bystander))[0] == "SUCCEEDED"
    assert children(parent) == []


def test_a_fork_loop_gets_no_process_over_the_limit_and_ends_alone(perch, parent):
    flags = ["--max-processes", "10"]
    bystander = perch.start(*flags, "--", "sh", "-c", gate("done"))
    program = """
import os, time
for _ in range(100):
    try:
        child = os.fork()
    except BlockingIOError:
        continue
    if child == 0:
        break
    print(child, flush=True)
time.sleep(600)
"""
    session = perch.run(*flags, "--", sys.executable, "-c", program)
    forked = [int(pid) for pid in perch.cat(session["stdout"]).split()]

    assert outcome(session) == ("FAILED", "PROCESS_LIMIT")
    assert len(forked) == 9
    assert not any(map(is_running, forked))
    (perch.work / "done").touch()
    assert outcome(perch.wait(bystander))[0] == "SUCCEEDED"
    assert children(parent) == []


def test_a_refused_fork_fails_a_session_that_exits_with_zero(perch, parent):
    session = perch.sh("sh -c 'sleep 600 & wait'; exit 0", "--max-processes", "2")
    assert outcome(session) == ("FAILED", "PROCESS_LIMIT")


def test_a_check_is_held_to_the_limits_too(perch, parent):
    hog = f"{sys.executable} -c \"data = b'x' * 200_000_000\""
    session = perch.sh("true", "--max-memory", "50MiB", "--verify", hog)

    assert outcome(session)[0] == "FAILED"
    assert counter(parent / "memory.events", "oom_kill") > 0


def test_a_killed_keeper_leaves_no_descendant_and_no_cgroup(perch, parent):
    session = perch.start("--", "sh", "-c", f"{UNMARKED_ORPHAN}; sleep 600")
    orphan = read_pid(perch.work / "pid")
    assert str(orphan) in (parent / f"perch-{session}/cgroup.procs").read_text().split()
    kill_and_wait(perch.keepers(session)[0])

    assert outcome(perch.wait(session)) == ("LOST", "KEEPER_LOST")
    assert not is_running(orphan)
    assert children(parent) == []


def test_cgroups_that_a_session_made_are_removed_with_its_own(perch, parent):
    inner = f"{parent}/perch-$PERCH_SESSION_ID/inner"
    command = f"mkdir {inner} && echo $$ > {inner}/cgroup.procs && {UNMARKED_ORPHAN}"

    assert outcome(perch.sh(f"{command} && {gate('pid')}"))[0] == "SUCCEEDED"
    assert not is_running(read_pid(perch.work / "pid"))
    assert children(parent) == []


def test_a_breach_needs_no_daemon(perch, parent):
    hog = f"{sys.executable} -c \"data = b'x' * 200_000_000\""
    command = f"echo $$ > pid; {gate('go')}; {hog}"
    session = perch.start("--max-memory", "50MiB", "--", "sh", "-c", command)
    read_pid(perch.work / "pid")
    perch.kill_daemon()
    (perch.work / "go").touch()
    wait_until(lambda: not children(parent), "the removal of the cgroup")

    assert outcome(perch.wait(session)) == ("FAILED", "MEMORY_LIMIT")


@pytest.mark.skipif(os.geteuid() == 0, reason="blocked: root may put a process in any cgroup")
def test_a_cgroup_that_no_session_could_enter_is_refused(perch, parent):
    perch.ok("stop")
    inside, target = parent / "daemon", parent / "sessions"
    inside.mkdir()
    target.mkdir()
    # As if the two were delegated one by one, and not the subtree that holds both.
    command = f"echo $$ > {inside}/cgroup.procs && chmod a-w {parent}/cgroup.procs && exec $0 serve"
    perch.configure({"limits": {"cgroup": str(target)}})
    result = subprocess.run(
        ["sh", "-c", command, BIN / "perch"], env=perch.env, capture_output=True, timeout=DEADLINE
    )
    inside.rmdir()
    target.rmdir()

    assert result.returncode != 0
    assert b"run the daemon inside the same delegated subtree" in result.stderr
