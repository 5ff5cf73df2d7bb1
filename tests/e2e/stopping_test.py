"""Cancels, deadlines and limits, and the sweep that follows each."""

import sys

import pytest
from harness import AGENTS, is_running, outcome, read_pid, script, tokens

every_agent = pytest.mark.parametrize("agent", AGENTS)
MODES = ["plain", "setsid", "double"]
STUBBORN_CHILDREN = [
    {"fork": {"mode": mode, "pid_file": mode, "ignore_signals": True, "hold_stdout": True}}
    for mode in MODES
]


def children(perch):
    return [read_pid(perch.work / mode) for mode in MODES]


def test_signals_escalate_from_int_to_term_to_kill(perch):
    perch.configure({"limits": {"stop_grace": "1s"}})
    command = "trap 'echo INT' INT; trap 'echo TERM' TERM; echo $$ > pid; while :; do sleep 1; done"
    session = perch.start("--", "sh", "-c", command)
    read_pid(perch.work / "pid")
    result = perch.json("cancel", session)

    assert (outcome(result), result["signal"]) == (("CANCELLED", "CANCELLED"), 9)
    assert perch.cat(result["stdout"]) == b"INT\nTERM\n"


@pytest.mark.parametrize("cgroup", ["auto", "off"])
def test_a_cancel_leaves_no_descendant(perch, cgroup):
    perch.configure({"limits": {"cgroup": cgroup}})
    session = perch.start(script(*STUBBORN_CHILDREN, {"hang": {"ignore_signals": True}}))
    pids = children(perch)

    assert outcome(perch.json("cancel", session))[0] == "CANCELLED"
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("cgroup", ["auto", "off"])
def test_children_that_hold_stdout_do_not_outlive_a_normal_exit(perch, cgroup):
    perch.configure({"limits": {"cgroup": cgroup}})
    assert outcome(perch.run(script(*STUBBORN_CHILDREN)))[0] == "SUCCEEDED"
    assert not any(map(is_running, children(perch)))


@pytest.mark.parametrize("cgroup", ["auto", "off"])
def test_a_check_runs_after_a_sweep_that_took_sigkill(perch, cgroup):
    perch.configure({"limits": {"cgroup": cgroup}})
    session = perch.run("--verify", "touch checked", script(*STUBBORN_CHILDREN))

    assert outcome(session)[0] == "SUCCEEDED"
    assert (perch.work / "checked").exists()


def test_a_cancel_is_recorded_although_claude_exits_with_zero(perch):
    session = perch.start("--agent", "claude", script({"run": "echo $$ > pid; sleep 600"}))
    read_pid(perch.work / "pid")
    result = perch.json("cancel", session)

    assert (outcome(result)[0], result["exit_code"]) == ("CANCELLED", 0)
    assert tokens(result) == [100, 40, 10, 20]


def test_a_queued_session_is_cancelled_without_a_launch(perch):
    perch.ok("queue", "pause")
    session = perch.start("--key", "k", "Hello")
    result = perch.json("cancel", session)
    perch.ok("queue", "resume")

    assert (outcome(result)[0], result["launched"]) == ("CANCELLED", False)
    assert perch.run("--key", "k", "Hello") == result
    assert not perch.launches()


@every_agent
def test_a_silent_agent_stalls_even_with_a_child_from_an_earlier_call(perch, agent):
    steps = [{"fork": {"mode": "setsid"}}, {"sleep": 0.1}, {"run": "true"}, {"hang": True}]
    session = perch.run("--agent", agent, "--stall-timeout", "1s", script(*steps))
    assert outcome(session) == ("FAILED", "STALLED")


@every_agent
def test_a_long_tool_call_is_no_stall(perch, agent):
    session = perch.run("--agent", agent, "--stall-timeout", "2s", script({"run": "sleep 5"}))
    assert outcome(session)[0] == "SUCCEEDED"


@every_agent
def test_an_agent_that_lingers_after_its_final_event_is_judged_by_its_stream(perch, agent):
    perch.configure({"limits": {"linger": "100ms"}})
    session = perch.run("--agent", agent, script({"say": "Ok."}, {"finish": True}, {"hang": True}))
    assert (outcome(session)[0], session["projection"]["text"]) == ("SUCCEEDED", "Ok.")


def test_an_agent_has_a_default_deadline_and_a_command_has_none(perch):
    perch.configure({"limits": {"agent_timeout": "200ms"}})
    assert outcome(perch.run(script({"hang": True}))) == ("FAILED", "TIMEOUT")
    assert outcome(perch.sh("sleep 1"))[0] == "SUCCEEDED"


HOG = "import time; data = b'x' * 300_000_000; time.sleep(600)"


@pytest.mark.parametrize(
    ("flags", "command", "reason"),
    [
        (["--max-memory", "100MiB"], f'{sys.executable} -c "{HOG}"; sleep 600', "MEMORY_LIMIT"),
        (
            ["--max-processes", "10"],
            "for n in $(seq 30); do sleep 600 & done; wait",
            "PROCESS_LIMIT",
        ),
        (["--max-output", "1MiB"], "yes", "OUTPUT_LIMIT"),
    ],
    ids=["memory", "processes", "output"],
)
def test_a_breach_ends_that_session_alone(perch, flags, command, reason):
    bystander = perch.start(*flags, "--", "sleep", "600")
    assert outcome(perch.sh(command, *flags)) == ("FAILED", reason)
    assert perch.show(bystander)["state"] == "SESSION_STATE_RUNNING"


def test_output_is_stored_up_to_its_limit_exactly(perch):
    within = perch.sh("printf 1234", "--max-output", "4")
    over = perch.sh("printf 12345", "--max-output", "4")

    assert (outcome(within)[1], outcome(over)[1]) == ("COMPLETED", "OUTPUT_LIMIT")
    assert perch.cat(over["stdout"]) == b"1234"
