"""Cancelling a real agent, and telling a stalled one from a busy one."""

from harness import outcome, processes_with, wait_until

# Long enough for the agent to start, since it is silent until then.
STALL_SECONDS = {"claude": 4, "codex": 4, "opencode": 15}


def sleepers(seconds):
    """Found by their arguments, since Codex's sandbox has pids of its own."""
    return processes_with("cmdline", lambda argv: argv[:2] == [b"sleep", seconds.encode()])


def test_cancel_during_a_shell_command_leaves_no_process(agent):
    seconds = f"600.{agent.provider.process.pid}"
    agent.provider.play({"shell": f"setsid sleep {seconds} & sleep {seconds}"})
    session_id = agent.start("Wait")
    wait_until(lambda: len(sleepers(seconds)) == 2, "both sleeps")

    session = agent.perch.json("cancel", session_id)

    assert outcome(session) == ("CANCELLED", "CANCELLED")
    assert sleepers(seconds) == []
    daemon = agent.perch.daemon_pid()
    wait_until(lambda: set(agent.perch.processes()) <= {daemon}, "the end of all but the daemon")


def test_a_tool_call_outlasts_the_stall_timeout(agent):
    stall = STALL_SECONDS[agent.name]
    agent.provider.play({"shell": f"sleep {stall + 2}; echo slept > slept.txt"}, {"text": "Done."})

    session = agent.run("--stall-timeout", f"{stall}s", "Wait")

    assert outcome(session) == ("SUCCEEDED", "COMPLETED"), session["exit_detail"]
    assert (agent.perch.work / "slept.txt").read_text() == "slept\n"


def test_a_provider_that_stops_answering_is_a_stall(agent):
    # The first command leaves a process behind, which must not pass for a running tool.
    agent.provider.play(
        {"shell": "setsid sleep 600 >/dev/null 2>&1 &"}, {"text": "Too late.", "delay": 600}
    )

    session = agent.run("--stall-timeout", f"{STALL_SECONDS[agent.name]}s", "Wait")

    assert outcome(session) == ("FAILED", "STALLED"), session["exit_detail"]
    assert len(agent.provider.requests()) == 2


def test_a_provider_that_never_answers_is_a_stall(agent):
    agent.provider.play({"text": "Too late.", "delay": 600})

    session = agent.run("--stall-timeout", f"{STALL_SECONDS[agent.name]}s", "Wait")

    assert outcome(session) == ("FAILED", "STALLED"), session["exit_detail"]
    assert len(agent.provider.requests()) == 1
