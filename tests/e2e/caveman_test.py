"""Caveman's MCP helper as the projector, played by a script with one switch for each fault."""

import hashlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import is_running, wait_until

FAILURE = "error: the flange is missing"
LOG = "".join(f"step {n} passed\n" for n in range(20000)).encode() + f"{FAILURE}\n".encode()
SUMMARY = "many step pass, flange gone"

SCRIPT = r"""
import json, os, signal, subprocess, sys

def note(**facts):
    with open(RECORD, "a") as record:
        record.write(json.dumps(facts) + "\n")

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def answer(request, report, **more):
    send(id=request["id"], result={"content": [{"type": "text", "text": report}], **more})

child = subprocess.Popen(["sleep", "600"], start_new_session=True)
note(pids=[os.getpid(), child.pid], directory=os.getcwd(), mode=os.stat(".").st_mode & 0o777,
     environment=dict(os.environ))
os.makedirs("state/nested")
if FAULT == "exits at once":
    sys.exit(3)
if FAULT == "is not mcp":
    print("usage: caveman-mcp", flush=True)

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        send(id=request["id"], result={"protocolVersion": "2024-11-05", "capabilities": {}})
        if FAULT == "stops reading":
            signal.pause()
    if request["method"] != "tools/call":
        continue
    assert request["params"]["name"] == "caveman_compress"
    text = request["params"]["arguments"]["input"]
    note(input=text)
    send(method="notifications/message", params={"data": "working"})
    if FAULT == "hangs":
        signal.pause()
    elif FAULT == "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    elif FAULT == "floods":
        sys.stdout.write("x" * (32 << 20))
    elif FAULT == "refuses":
        send(error={"code": -32600, "message": text[-100:]})
    elif FAULT == "reports an error":
        answer(request, json.dumps({"message": text[-100:]}), isError=True)
    elif FAULT == "answers another request":
        answer({"id": 99}, json.dumps({"compressed": SUMMARY}))
    elif FAULT == "nests deeply":
        answer(request, '{"compressed":' + "[" * 500000 + "]" * 500000 + "}")
    else:
        compressed = {"answers nothing": " \n", "compresses nothing": text}.get(FAULT, SUMMARY)
        answer(request, json.dumps({"compressed": compressed}))
        sys.exit(0)
"""


class Helper:
    """Writes the script, pins it and makes it the projector."""

    def __init__(self, perch, fault=None, timeout="60s"):
        self.path = perch.root / "caveman-mcp"
        self.record = perch.root / "helper.jsonl"
        switches = f"FAULT, RECORD, SUMMARY = {(fault, str(self.record), SUMMARY)!r}"
        self.path.write_text(f"#!{sys.executable}\n{switches}\n{SCRIPT}")
        self.path.chmod(0o700)
        perch.configure(
            {
                "projection": {"projector": "caveman", "timeout": timeout},
                "paths.caveman": {"mcp_binary": str(self.path), "mcp_sha256": self.digest()},
            }
        )

    def digest(self):
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def noted(self, key):
        lines = self.record.read_text().splitlines() if self.record.exists() else []
        return [note[key] for note in map(json.loads, lines) if key in note]

    def assert_left_nothing(self):
        assert not [pid for pids in self.noted("pids") for pid in pids if is_running(pid)]
        assert not [path for path in self.noted("directory") if Path(path).exists()]


def project(perch, content, *flags):
    return perch.json("project", *flags, stdin=content)["projection"]


def assert_native_answered(projection, fault):
    assert projection["projector_fault"] == f"PROJECTOR_FAULT_{fault}"
    assert projection["projector"] == "PROJECTOR_KIND_NATIVE"
    assert FAILURE in projection["text"]


def test_the_helpers_answer_is_the_projection_and_names_the_original(perch):
    helper = Helper(perch)
    reply = perch.json("project", stdin=LOG)
    projection = reply["projection"]
    assert projection["projector"] == "PROJECTOR_KIND_CAVEMAN"
    assert projection["text"].startswith(SUMMARY)
    original = reply["artifact"]["content"]
    assert original["ref"] in projection["text"]
    assert perch.cat(original) == LOG
    assert helper.noted("input") == [LOG.decode()]
    helper.assert_left_nothing()


def test_each_call_has_a_private_directory_and_none_of_the_daemons_variables(perch):
    helper = Helper(perch)
    perch.ok("status", env={"ANTHROPIC_API_KEY": "made-up", "CAVEMAN_CCR_DB": "shared.db"})
    with ThreadPoolExecutor() as pool:
        projections = list(pool.map(lambda _: project(perch, LOG), range(3)))
    assert all(projection["text"].startswith(SUMMARY) for projection in projections)
    assert len(set(helper.noted("directory"))) == 3
    assert helper.noted("mode") == [0o700] * 3
    for directory, variables in zip(
        helper.noted("directory"), helper.noted("environment"), strict=True
    ):
        assert variables["HOME"] == directory
        assert variables["CAVEMAN_MCP_EPHEMERAL"] == "1"
        assert not {"ANTHROPIC_API_KEY", "CAVEMAN_CCR_DB", "PERCH_HOME"} & set(variables)
    helper.assert_left_nothing()


def test_credentials_are_masked_before_the_helper_sees_them(perch):
    helper = Helper(perch)
    secret = "Zq7" * 12
    project(perch, f"token ghp_{secret}\ncoloured ghp_\x1b[1m{secret}\n".encode() + LOG)
    (seen,) = helper.noted("input")
    assert secret not in seen
    assert seen.count("[masked") == 2


@pytest.mark.parametrize(
    ("content", "flags"),
    [(LOG, ["--exact"]), (LOG + b"caf\xe9\n", []), (bytes(range(256)) * 100, []), (b"short\n", [])],
    ids=["exact", "not UTF-8", "binary", "within the budget"],
)
def test_only_compressible_content_reaches_the_helper(perch, content, flags):
    helper = Helper(perch)
    assert project(perch, content, *flags)["projector"] != "PROJECTOR_KIND_CAVEMAN"
    assert not helper.record.exists()
    assert project(perch, LOG)["projector"] == "PROJECTOR_KIND_CAVEMAN"


def test_a_helper_that_changed_since_it_was_pinned_never_runs(perch):
    helper = Helper(perch)
    pin = helper.digest()
    assert project(perch, LOG)["projector"] == "PROJECTOR_KIND_CAVEMAN"
    helper.record.unlink()
    helper.path.write_text(helper.path.read_text() + "\n")

    projection = project(perch, LOG)
    assert_native_answered(projection, "DIGEST_MISMATCH")
    assert pin in projection["projector_fault_detail"]
    assert helper.digest() in projection["projector_fault_detail"]
    assert not helper.record.exists()


def test_a_script_is_read_from_a_copy_that_cannot_be_changed(perch):
    helper = Helper(perch)
    helper.path.write_text('#!/bin/sh\nif echo >> "$0"; then exit 1; fi\nexit 7\n')
    perch.configure({"paths.caveman": {"mcp_sha256": helper.digest()}})
    assert "code 7" in project(perch, LOG)["projector_fault_detail"]


def test_a_missing_helper_is_named(perch):
    helper = Helper(perch)
    helper.path.unlink()
    projection = project(perch, LOG)
    assert_native_answered(projection, "HELPER_MISSING")
    assert str(helper.path) in projection["projector_fault_detail"]


def test_input_over_the_limit_starts_no_helper(perch):
    helper = Helper(perch)
    assert_native_answered(project(perch, LOG * 13), "INPUT_TOO_LARGE")
    assert not helper.record.exists()


@pytest.mark.parametrize(
    ("switch", "fault", "detail"),
    [
        ("hangs", "TIMEOUT", "in time"),
        ("stops reading", "TIMEOUT", "in time"),
        ("exits at once", "HELPER_FAILED", "code 3"),
        ("crashes", "HELPER_FAILED", "signal 9"),
        ("is not mcp", "HELPER_FAILED", "not JSON-RPC"),
        ("refuses", "HELPER_FAILED", "-32600"),
        ("reports an error", "HELPER_FAILED", "reported an error"),
        ("answers another request", "HELPER_FAILED", "not the result"),
        ("nests deeply", "HELPER_FAILED", "no compressed text"),
        ("floods", "UNUSABLE_ANSWER", "more than 16"),
        ("answers nothing", "UNUSABLE_ANSWER", "empty"),
        ("compresses nothing", "UNUSABLE_ANSWER", "budget"),
    ],
)
def test_on_a_fault_the_native_projector_answers_and_says_why(perch, switch, fault, detail):
    helper = Helper(perch, switch, timeout="2s" if fault == "TIMEOUT" else "60s")
    projection = project(perch, LOG)
    assert_native_answered(projection, fault)
    assert detail in projection["projector_fault_detail"]
    assert FAILURE not in projection["projector_fault_detail"]
    helper.assert_left_nothing()


def test_the_next_daemon_ends_a_helper_that_a_killed_one_left(perch):
    helper = Helper(perch, "hangs", timeout="1h")
    (perch.work / "log").write_bytes(LOG)
    client = perch.popen("project", "log")
    wait_until(lambda: helper.noted("input"), "the helper's call")
    client.kill()
    client.communicate()
    perch.kill_daemon()

    perch.ok("status")

    helper.assert_left_nothing()


def test_the_output_of_a_session_with_memory_never_reaches_the_helper(perch):
    helper = Helper(perch)
    source = {"kind": "memory", "purpose": "p", "command": ["false"], "required": False}
    perch.configure({"knowledge.team": source})

    session = perch.sh("seq 100000", "--knowledge", "team")
    perch.ok("project", "--ref", session["stdout"]["ref"])

    assert helper.noted("input") == []
    perch.sh("seq 100000")
    assert len(helper.noted("input")) == 1
