"""put, cat, grep, project, stat, keep, purge and doctor."""

import contextlib
import hashlib
import json
import os
import pty
import random
import signal
import socket
import subprocess

import pytest
from harness import DEADLINE, script

LOG = b"".join(b"step %d went well\n" % number for number in range(1, 5001))


def put(perch, content, *flags):
    return perch.ok("put", *flags, stdin=content).decode().removesuffix("\n")


def stat(perch, ref):
    return perch.json("stat", ref)["artifact"]


def count_stored(perch):
    return int(perch.json("purge", "--all", "--dry-run")["purged"])


def noise(size):
    return random.Random(size).randbytes(size)


def put_under_way(perch):
    """A put that has taken more than its buffers hold, and whose input is still open."""
    process = perch.popen("put", stdin=subprocess.PIPE, bufsize=0)
    for _ in range(64):
        process.stdin.write(noise(1 << 16))
    return process


@pytest.mark.parametrize("size", [0, 1, 3_000_000])
def test_a_file_and_a_pipe_come_back_byte_for_byte(perch, size):
    content = noise(size)
    (perch.work / "data").write_bytes(content)

    for ref in (put(perch, content), put(perch, b"", "data")):
        assert perch.ok("cat", ref) == content
        assert stat(perch, ref)["content"]["sha256"] == hashlib.sha256(content).hexdigest()


def test_put_takes_files_whose_size_is_not_what_is_left_to_read(perch):
    (perch.work / "data").write_bytes(LOG)
    with open(perch.work / "data", "rb", buffering=0) as file:
        file.seek(100)
        ref, _ = perch.popen("put", stdin=file).communicate(timeout=DEADLINE)

    assert perch.ok("cat", ref.strip()) == LOG[100:]
    assert perch.ok("cat", put(perch, b"", "/proc/self/comm")) == b"perch\n"


def test_a_file_over_the_limit_is_refused_by_its_declared_size(perch):
    with open(perch.work / "huge", "wb") as file:
        file.truncate(1 << 40)

    assert "limit" in perch.error("put", "huge")


def test_an_interrupted_put_stores_nothing(perch):
    with put_under_way(perch) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(DEADLINE) == -signal.SIGTERM
    perch.ok("stop")

    assert count_stored(perch) == 0


def test_a_read_that_fails_midway_stores_nothing(perch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # Closing a socket with data unread makes its peer's read fail.
        theirs.sendall(b"unread")
        process = perch.popen("put", stdin=theirs)
        ours.sendall(noise(2_000_000))
    out, err = process.communicate(timeout=DEADLINE)
    perch.ok("stop")

    assert (process.returncode, out) == (2, b"")
    assert b"stdin" in err
    assert count_stored(perch) == 0


def test_a_put_that_loses_its_daemon_is_an_error(perch):
    process = put_under_way(perch)
    perch.kill_daemon()
    out, err = process.communicate(b"the rest", timeout=DEADLINE)

    assert (process.returncode, out) == (3, b"")
    assert b"lost the daemon" in err
    assert count_stored(perch) == 0


def test_cat_reads_lines(perch):
    ref = put(perch, b"one\ntwo\r\nthree\nfour")

    assert perch.ok("cat", ref, "--lines", "2-3") == b"two\r\nthree\n"
    assert perch.ok("cat", ref, "--lines", "3-") == b"three\nfour"
    assert perch.ok("cat", ref, "--lines", "1") == b"one\n"


@pytest.mark.parametrize("command", ["cat", "grep"])
def test_a_stream_goes_on_across_a_killed_daemon(perch, command):
    lines = [b"%d %s\n" % (number, b"x" * 1000) for number in range(1, 40_001)]
    ref = put(perch, b"".join(lines))
    if command == "cat":
        process = perch.popen("cat", ref, "--lines", "7-39000", bufsize=0)
        expected = b"".join(lines[6:39_000])
    else:
        process = perch.popen("grep", "x", ref, bufsize=0)
        expected = b"".join(b"%d:%s" % pair for pair in enumerate(lines, 1))
    start = process.stdout.read(10)
    perch.kill_daemon()
    rest, err = process.communicate(timeout=DEADLINE)

    assert process.returncode == 0, err
    assert hashlib.sha256(start + rest).digest() == hashlib.sha256(expected).digest()


@pytest.mark.parametrize(
    "arguments",
    [
        ["step 4.. "],
        ["-i", "-C", "2", "STEP (1|7|12|5000) "],
        ["-iB1", "-A3", "-m2", "Step .00 "],
        ["-F", "--", "-v (a"],
        ["nowhere"],
        ["-nv", "-m3", "-A1", "step [1-9]..? "],
        ["-c", "-C1", "step 4.. "],
    ],
)
def test_grep_prints_what_grep_prints(perch, arguments):
    content = LOG + b"-v (a\xff"
    syntax = [] if "-F" in arguments else ["-E"]
    expected = subprocess.run(
        ["grep", "-an", *syntax, *arguments],
        input=content,
        capture_output=True,
        env={"PATH": os.environ["PATH"], "LC_ALL": "C"},
    )

    result = perch.call("grep", *arguments, put(perch, content))

    assert (result.returncode, result.stdout) == (expected.returncode, expected.stdout)


def test_a_cut_line_names_the_bytes_that_it_shows(perch):
    ref = put(perch, b"short\n" + b"a" * 50_000 + b"needle" + b"b" * 50_000 + b"\n")

    shown, _, byte_range = perch.ok("grep", "needle", ref).partition(b" [line cut to bytes ")

    assert b"needle" in shown
    assert shown == b"2:" + perch.ok("cat", ref, "--bytes", byte_range.removesuffix(b"]\n"))


def test_project_prints_the_projection_and_nothing_else(perch):
    assert perch.ok("project", stdin=b"no line feed") == b"no line feed"
    for budget in (1, 300, 4096):
        result = perch.call("project", "--budget", str(budget), stdin=LOG)
        (note,) = result.stderr.decode().splitlines()
        ref = note.split()[2]
        again = perch.json("project", "--budget", str(budget), "--ref", ref)

        assert result.stdout.decode() == again["projection"]["text"]
        assert len(result.stdout) <= budget
        assert perch.ok("cat", ref) == LOG


@pytest.mark.parametrize(
    ("flag", "failed"), [("--failed", True), ("--failed=true", True), ("--failed=false", False)]
)
def test_project_reports_a_failed_status_and_still_reads_its_file(perch, flag, failed):
    (perch.work / "log").write_text("hello\n")

    result = perch.call("project", flag, "log")

    assert (result.returncode, result.stdout) == (0, b"hello\n")
    assert (b"failed" in result.stderr) == failed


def test_exact_content_is_not_excerpted_and_a_query_steers_other_content(perch):
    content = LOG.replace(b"step 2500 went well", b"step 2500 went quokka")

    assert b"went well" not in perch.ok("project", "--exact", stdin=content)
    assert b"2500 went quokka" in perch.ok("project", "--query", "quokka", stdin=content)


def test_stored_text_cannot_control_a_terminal(perch):
    ref = put(perch, b"a\x1b]0;title\a\x1b[2Jb\n", "--exact")
    for arguments in (["project", "--ref", ref], ["grep", "a", ref]):
        reader, terminal = pty.openpty()
        process = perch.popen(*arguments, stdout=terminal)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(reader, 65536):
                shown += piece
        os.close(reader)
        process.communicate(timeout=DEADLINE)

        assert shown.endswith(b"ab\r\n") and b"\x1b" not in shown


def test_a_purge_spares_what_is_kept_until_it_is_released(perch):
    kept = put(perch, b"kept", "--owner", "job", "--pin")
    gone = put(perch, b"gone", "--owner", "job")
    other = put(perch, b"other")

    assert b"would purge 1 artifact" in perch.ok("purge", "--owner", "job", "--dry-run")
    assert b"purged 0" in perch.ok("purge", "--older-than", "7d")
    assert b"kept 1" in perch.ok("purge", "--owner", "job")
    assert b"purged" in perch.ok("stat", gone)
    perch.ok("keep", other)
    perch.ok("keep", "--release", kept)
    perch.ok("purge", "--all")

    assert [stat(perch, ref)["expired"] for ref in (kept, gone, other)] == [True, True, False]


def test_what_project_stores_can_be_owned_pinned_and_listed(perch):
    perch.ok("project", "--owner", "job", "--pin", stdin=LOG)
    put(perch, b"other")

    _, row = perch.ok("refs", "--owner", "job").decode().splitlines()
    assert row.split()[-2:] == ["pinned", "job"]
    assert perch.ok("grep", "--lines", "4999-", "-c", "well", row.split()[0]) == b"2\n"


def test_a_fruitless_search_says_when_the_content_is_not_utf8(perch):
    result = perch.call("grep", "日本", put(perch, "日本".encode("utf-16")))

    assert result.returncode == 1 and b"utf-16" in result.stderr


def test_a_purge_by_session_takes_a_prefix(perch):
    first, second = perch.sh("echo first"), perch.sh("echo second")

    perch.ok("purge", "--session", first["id"][:8])

    assert stat(perch, first["stdout"]["ref"])["expired"]
    assert perch.cat(second["stdout"]) == b"second\n"


def test_a_ref_belongs_to_its_tenant(perch):
    ref = put(perch, b"ours\n", "--tenant", "ci")

    for arguments in (["stat"], ["keep"], ["grep", "ours"], ["project", "--ref"]):
        assert perch.call(*arguments, ref).returncode == 3
        perch.ok("--tenant", "ci", *arguments, ref)


def test_a_malformed_line_names_its_fault_and_starts_no_daemon(perch):
    for arguments, cause in [
        (["put", "missing"], "missing"),
        (["put", "."], "directory"),
        (["cat", "r", "--lines", "0-3"], "counted from 1"),
        (["cat", "r", "--lines", "1", "--bytes", "1-"], "not both"),
        (["grep", "-C", "many", "x", "r"], "-C"),
        (["project", "--budget", "0"], "--budget"),
        (["project", "--failed=maybe"], "true or false"),
        (["project", "--ref", "r", "file"], "not both"),
        (["purge"], "say what"),
        (["purge", "--all", "r"], "no other condition"),
        (["purge", "--owner", "", "--older-than", "1s"], "--owner is empty"),
    ]:
        result = perch.call(*arguments)
        assert result.returncode == 2 and cause in result.stderr.decode(), arguments
    assert b"no daemon" in perch.ok("stop")


def test_a_result_names_a_changed_file_once(perch):
    result = perch.ok("run", "--quiet", script({"write": {"path": "notes.txt", "content": "x"}}))

    assert result.count(b"notes.txt") == 1


def faults(perch, *flags):
    result = perch.call("doctor", "--json", *flags)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return {check["name"]: check for check in report["checks"] if not check["ok"]}


def test_doctor_finds_a_broken_config_with_and_without_a_daemon(perch):
    assert faults(perch, "--scrub") == {}
    (perch.home / "config.toml").write_text("[queue]\nmax_runing = 2\n")

    assert set(faults(perch)) == {"config", "warning"}
    perch.ok("stop")
    assert set(faults(perch)) == {"config", "daemon"}
    assert b"fix: correct" in perch.call("doctor").stdout


def test_status_and_doctor_show_a_quota_that_is_nearly_used(perch):
    perch.configure({"store": {"quota": "1MiB"}})
    put(perch, noise(1_000_000))

    assert b"of 1" in perch.ok("status")
    assert "perch purge" in faults(perch)["quota"]["fix"]


def test_a_scrub_finds_damage_and_its_fix_works(perch):
    ref = put(perch, noise(100_000))
    (file,) = [path for path in (perch.home / "artifacts").rglob("*") if path.is_file()]
    file.chmod(0o600)
    os.truncate(file, 50_000)

    assert faults(perch) == {}
    fix = faults(perch, "--scrub")["artifact"]["fix"]
    assert ref in fix
    perch.ok(*fix.split("`")[1].split()[1:])
    assert faults(perch, "--scrub") == {}
