"""What the command line, `perch mcp` and `perch doctor` show of a cluster, and do to it."""

import json
import re

from harness import DEADLINE, gate, outcome, script, wait_until
from mcp_test import Mcp


def hold(node, *flags):
    """Starts a command on `node` that runs until the file `door` is in its directory."""
    session = node.start(*flags, "--", "sh", "-c", f"{gate('door')}; echo through")
    node.await_state(session, "RUNNING")
    return session


def text(node, *arguments):
    return node.ok(*arguments).decode()


def says(process, words):
    """Reads stderr up to a line that has `words`."""
    return next(line for line in map(bytes.decode, process.stderr) if words in line)


def test_nodes_are_listed_and_named_beside_sessions(cluster):
    a, b = cluster.add(), cluster.add({"cluster.labels": {"gpu": "yes"}})
    cluster.start()
    session = hold(b)

    nodes = text(a, "node", "ls")

    assert re.search(r"^a\* +READY +0/16 +0 +0 +- ", nodes, re.MULTILINE)
    assert re.search(r"^b +READY +1/16 .* claude,codex,opencode +gpu=yes$", nodes, re.MULTILINE)
    assert [node["id"] for node in a.json("node", "ls")["nodes"]] == [a.id(), b.id()]
    assert re.search(r" NODE +TITLE\n.* b +sh -c", text(a, "ls"))
    assert re.search(r"^node +b$", text(a, "show", session), re.MULTILINE)
    assert re.search(r"^node +a$", text(a, "status"), re.MULTILINE)
    checks = {check["name"]: check for check in a.json("doctor")["checks"]}
    assert all(checks[name]["ok"] for name in ("identity", "node", "release", "archive"))
    assert checks["node"]["detail"] == "2 of 2 take new sessions"


def test_a_drain_waits_says_what_stays_and_allows_the_removal(cluster):
    a, b = cluster.start(2)
    b.run("--chat", "talk", script({"say": "hello"}))
    session = hold(b)

    late = a.call("drain", "b", "--timeout", "0")
    assert late.returncode == 4 and b"waiting for 1 running session" in late.stdout
    assert "drain" in a.error("node", "remove", "b")
    drain = a.popen("drain", "b", "--json")
    says(drain, "waiting for 1 running session")
    (b.work / "door").touch()
    out, err = drain.communicate(timeout=DEADLINE)

    assert drain.returncode == 0 and json.loads(out)["node"]["running"] == 0
    assert b"1 open chat" in err and b"has no archive" in err
    assert outcome(a.show(session))[0] == "SUCCEEDED"
    assert "removed node" in text(a, "node", "remove", "b")
    assert re.search(r"^b +REMOVED", text(a, "node", "ls"), re.MULTILINE)


def test_a_drain_cancels_at_once_or_at_its_timeout_and_a_resume_ends_it(cluster):
    a, b = cluster.start(2)

    for flags in (["--cancel"], ["--timeout", "100ms", "--cancel-at-timeout"]):
        session = hold(b)
        assert text(a, "drain", "b", *flags) == 'node "b" is drained\n'
        assert outcome(a.show(session))[0] == "CANCELLED"
        assert text(b, "node", "resume") == 'node "b" is ready\n'

    hold(b)
    assert "is draining" in text(b, "drain", "--no-wait")
    drain = a.popen("drain", "b")
    says(drain, "waiting for")
    a.ok("node", "resume", "b")
    says(drain, "was resumed")
    assert drain.wait(DEADLINE) == 3
    assert "nobody" in a.error("drain", "nobody")


def test_a_drain_outlasts_a_restart_unless_it_is_until_one(cluster):
    a, b = cluster.start(2)
    a.ok("drain")
    b.ok("drain", "--until-restart")

    for node in (a, b):
        node.stop()
        node.serve()

    a.await_view(a="DRAINING", b="READY")


def test_a_node_that_does_not_answer_is_a_warning_and_ends_no_wait(cluster):
    a, b = cluster.start(2)
    ref = b.sh("echo stored")["stdout"]["ref"]
    session = hold(b)
    b.kill()

    for command, code in {
        "ls": 0,
        "refs": 0,
        "chat ls": 0,
        "style list": 0,
        "status": 0,
        "queue resume": 0,
        "purge --owner nobody --dry-run": 0,
        "purge --owner nobody": 1,
    }.items():
        result = a.call("--json", *command.split())
        assert result.returncode == code, command
        assert result.stderr.count(b"warning: node b did not answer") == 1, command
        assert json.loads(result.stdout)["unanswered_nodes"] == ["b"], command
    assert text(a, "show", session).startswith("UNREACHABLE (node b does not answer")
    assert a.call("wait", session, "--timeout", "10ms").returncode == 4
    assert "UNREACHABLE" in a.error("logs", session)
    [fault] = [check for check in a.json("doctor")["checks"] if not check["ok"]]
    assert "b does not answer" in fault["detail"] and "node remove --force b" in fault["fix"]
    mcp = Mcp(a)
    assert "do not start it again" in mcp.tool("get_session", id=session)
    assert "node b did not answer" in mcp.tool("list_sessions")

    wait, logs, cat = a.popen("wait", session), a.popen("logs", "-f", session), a.popen("cat", ref)
    says(logs, "UNREACHABLE")
    assert "daemon" not in says(cat, "trying again")
    (b.work / "door").touch()
    b.serve()
    outputs = [process.communicate(timeout=DEADLINE)[0] for process in (wait, logs, cat)]
    assert [process.returncode for process in (wait, logs, cat)] == [0, 0, 0]
    assert outputs[0].startswith(b"SUCCEEDED") and outputs[1:] == [b"through\n", b"stored\n"]


def test_a_run_sits_out_the_loss_of_etcd_and_launches_once(cluster):
    [a] = cluster.start(1)
    cluster.partition(a, cluster.etcd)

    run = a.popen("run", "--key", "once", "--", "sh", "-c", "echo ran >> ledger")
    assert "etcd" in says(run, "trying again")
    cluster.heal()
    _, err = run.communicate(timeout=DEADLINE)

    assert run.returncode == 0 and b"already names" not in err
    assert (a.work / "ledger").read_text() == "ran\n"


def test_a_wait_ends_when_its_sessions_node_is_removed(cluster):
    a, b = cluster.start(2)
    session = hold(b)
    b.kill()
    wait = a.popen("wait", session)
    wait_until(lambda: a.view()["b"] == "UNREACHABLE", "the loss of b")

    assert "--force" in a.error("node", "remove", "b")
    a.ok("node", "remove", "--force", "b")

    assert wait.communicate(timeout=DEADLINE)[0].startswith(b"LOST (node lost")
    assert wait.returncode == 1
