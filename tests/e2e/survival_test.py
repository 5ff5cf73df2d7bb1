"""Sessions through the death of their daemon or their keeper."""

import json
import os
import resource
import signal

import pytest
from harness import DEADLINE, gate, is_running, kill_and_wait, outcome, read_pid, wait_until


def test_a_session_outlives_its_daemon_and_loses_no_byte(perch):
    command = f"echo x >> launches; seq 3; {gate('go')}; seq 4 6; touch done"
    session = perch.start("--", "sh", "-c", command)
    perch.await_state(session, "RUNNING")
    perch.kill_daemon()
    (perch.work / "go").touch()
    wait_until(lambda: not perch.keepers(), "the end of the session, with no daemon")

    result = perch.wait(session)
    assert outcome(result) == ("SUCCEEDED", "COMPLETED")
    assert perch.cat(result["stdout"]) == b"1\n2\n3\n4\n5\n6\n"
    assert (perch.work / "launches").read_text() == "x\n"
    wait_until(lambda: not list((perch.home / "sessions").iterdir()), "the clean-up")


def test_run_wait_and_logs_reconnect_with_no_gap_or_repeat(perch):
    command = "; ".join(f"echo {n}; {gate(n)}" for n in range(3))
    run = perch.popen("run", "--json", "--key", "k", "--", "sh", "-c", command)
    session = wait_until(lambda: perch.json("ls")["sessions"])[0]["id"]
    wait = perch.popen("wait", session)
    logs = perch.popen("logs", "-f", session)
    for n in range(3):
        assert logs.stdout.readline() == f"{n}\n".encode()
        perch.kill_daemon()
        (perch.work / str(n)).touch()

    assert logs.communicate(timeout=DEADLINE)[0] == b""
    assert json.loads(run.communicate(timeout=DEADLINE)[0])["projection"]["text"] == "0\n1\n2\n"
    assert (run.returncode, wait.wait(DEADLINE), logs.returncode) == (0, 0, 0)


def test_a_deadline_holds_with_no_daemon(perch):
    session = perch.start("--timeout", "3s", "--", "sh", "-c", "echo $$ > pid; exec sleep 600")
    pid = read_pid(perch.work / "pid")
    perch.kill_daemon()
    wait_until(lambda: not is_running(pid))
    assert outcome(perch.wait(session)) == ("FAILED", "TIMEOUT")


@pytest.mark.parametrize("cgroup", ["auto", "off"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_keeper_gives_lost_with_the_output_so_far(perch, cgroup, how):
    perch.configure({"limits": {"cgroup": cgroup}})
    command = "echo x >> launches; echo early; (setsid sleep 600 & echo $! > pid); sleep 600"
    arguments = ["--key", "k", "--", "sh", "-c", command]
    session = perch.start(*arguments)
    orphan = read_pid(perch.work / "pid")
    wait_until(lambda: perch.ok("logs", session) == b"early\n")
    os.kill(perch.keepers(session)[0], how)

    result = perch.wait(session)
    assert outcome(result) == ("LOST", "KEEPER_LOST")
    assert perch.cat(result["stdout"]) == b"early\n"
    assert not is_running(orphan)
    assert perch.run(*arguments) == result
    assert (perch.work / "launches").read_text() == "x\n"


def test_a_cgroup_holds_even_an_orphan_that_cleared_its_environment(perch):
    if perch.json("status")["containment"] == "CONTAINMENT_PROCESS_TREE":
        pytest.skip("blocked: this user cannot create cgroups")
    command = "(setsid env -i /bin/sh -c 'echo $$ > pid; exec sleep 600' &); sleep 600"
    session = perch.start("--", "sh", "-c", command)
    orphan = read_pid(perch.work / "pid")
    kill_and_wait(perch.keepers(session)[0])

    assert outcome(perch.wait(session))[0] == "LOST"
    assert not is_running(orphan)


def test_a_queued_sessions_environment_survives_a_restart(perch):
    perch.ok("queue", "pause")
    session = perch.start("--", "sh", "-c", "echo $MINE", env={"MINE": "kept"})
    perch.kill_daemon()

    assert perch.waits_for(session) == "PAUSED"
    perch.ok("queue", "resume")
    assert perch.wait(session)["projection"]["text"] == "kept\n"


def test_a_lost_environment_blocks_and_the_key_works_again(perch):
    perch.ok("queue", "pause")
    arguments = ["--key", "k", "--", "sh", "-c", "echo $MINE"]
    session = perch.start(*arguments, env={"MINE": "first"})
    kill_and_wait(wait_until(lambda: perch.keepers(session))[0])

    blocked = perch.wait(session)
    assert (outcome(blocked), blocked["launched"]) == (("BLOCKED", "ENVIRONMENT_LOST"), False)
    perch.ok("queue", "resume")
    assert perch.run(*arguments, env={"MINE": "second"})["projection"]["text"] == "second\n"


def test_a_cancel_reaches_a_keeper_whose_socket_is_gone(perch):
    session = perch.start("--", "sleep", "600")
    perch.await_state(session, "RUNNING")
    perch.kill_daemon()
    (perch.home / "sessions" / session / "control").unlink()

    wait_until(lambda: "cannot reach its keeper" in perch.show(session)["wait_detail"])
    assert outcome(perch.json("cancel", session))[0] == "CANCELLED"


def test_a_spool_that_cannot_be_written_ends_the_session_as_lost(perch):
    session = perch.start("--", "sh", "-c", f"{gate('go')}; seq 100000; sleep 600")
    perch.await_state(session, "RUNNING")
    resource.prlimit(perch.keepers(session)[0], resource.RLIMIT_FSIZE, (1000, 1000))
    (perch.work / "go").touch()

    result = perch.wait(session)
    assert (outcome(result)[0], result["stdout"]["size"]) == ("LOST", "1000")


def test_a_launch_that_failed_leaves_its_key_free(perch):
    directory = perch.root / "later"
    directory.mkdir()
    perch.ok("queue", "pause")
    arguments = ["--key", "k", "--cwd", directory, "--", "true"]
    session = perch.start(*arguments)
    directory.rmdir()
    perch.ok("queue", "resume")
    assert outcome(perch.wait(session)) == ("BLOCKED", "LAUNCH_FAILED")

    directory.mkdir()
    assert outcome(perch.run(*arguments))[0] == "SUCCEEDED"
