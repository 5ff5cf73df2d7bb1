"""backup and restore."""

import hashlib
import io
import json
import os
import random
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest
from harness import DEADLINE, Perch, gate, is_running, outcome, read_pid, script, wait_until

# isort: split
from perch.v1 import backup_service_pb2, backup_service_pb2_grpc

DATA = Path(__file__).with_name("data")


@pytest.fixture
def other(perch):
    """A new home on the same machine, which shares the record of launches."""
    instance = Perch(perch.root, home=perch.root / "other")
    yield instance
    instance.close()


def put(perch, content, *flags):
    return perch.ok("put", *flags, stdin=content).decode().strip()


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def back_up(perch):
    perch.ok("backup", "backup.tar")
    return perch.work / "backup.tar"


def files_of(perch):
    return {path.name for path in perch.home.iterdir()} - {"config.toml", "daemon.lock"}


def repacked(backup, change):
    """With `change(name, content)` in place of each member: a list of names and contents."""
    output = io.BytesIO()
    with tarfile.open(backup) as old, tarfile.open(fileobj=output, mode="w") as new:
        for member in old:
            for name, content in change(member.name, old.extractfile(member).read()):
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                new.addfile(entry, io.BytesIO(content))
    return output.getvalue()


def checkout(perch):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "First"]):
        subprocess.run(["git", *command], cwd=perch.work, env=perch.env, check=True)


def test_a_restored_store_has_every_session_key_and_byte(perch, other):
    large, small = put(perch, noise(3_000_000), "--pin"), put(perch, b"small", "--tenant", "ci")
    purged = put(perch, noise(50_000, seed=2))
    perch.ok("purge", purged)
    session = perch.run("--key", "k", script({"say": "Hello."}))

    other.ok("restore", back_up(perch))

    assert other.show(session["id"]) == session
    assert other.run("--key", "k", script({"say": "Hello."})) == session
    assert len(perch.launches()) == 1
    assert other.ok("cat", large) == noise(3_000_000)
    assert other.ok("cat", "--tenant", "ci", small) == b"small"
    assert "purged" in other.error("cat", purged)
    assert (
        other.json("status")["store"]["stored_bytes"]
        == perch.json("status")["store"]["stored_bytes"]
    )
    other.ok("doctor", "--scrub")


def test_a_backup_is_private_and_standard_tools_check_it(perch):
    ref = put(perch, noise(100_000))
    backup = back_up(perch)

    assert backup.stat().st_mode & 0o777 == 0o600
    assert os.listdir(perch.work) == ["backup.tar"]
    command = f"tar xf backup.tar && cat sums/* | sha256sum -c --quiet && zstdcat artifacts/*/{ref}"
    assert subprocess.check_output(command, shell=True, cwd=perch.work) == noise(100_000)


def test_a_backup_goes_through_a_pipe(perch, other):
    ref = put(perch, noise(100_000))
    backup = perch.ok("backup", "-")

    assert other.json("restore", "--check", "-", stdin=backup)["artifacts"] == "1"
    assert files_of(other) == set()
    other.ok("restore", "-", stdin=backup)
    assert other.ok("cat", ref) == noise(100_000)


def test_a_backup_with_several_lists_of_checksums_restores(perch, api, other):
    refs = [api.put(noise(17_000, seed)).content.ref for seed in range(101)]

    assert other.json("restore", back_up(perch))["backup"]["artifacts"] == "101"
    assert other.ok("cat", refs[50]) == noise(17_000, 50)


def test_no_key_of_a_session_that_could_still_run_launches_after_a_restore(perch, other):
    perch.configure({"queue": {"max_running": 1}})
    count = "echo x >> launches"
    running = f"{count}; echo so far; echo $$ > pid; {gate('go')}"
    commands = {
        "blocked": ["./missing"],
        "running": ["sh", "-c", running],
        "queued": ["sh", "-c", count],
        "cancelled": ["sh", "-c", count],
    }

    def submit(home, key, *flags):
        return home.run("--key", key, *flags, "--", *commands[key])

    assert outcome(submit(perch, "blocked")) == ("BLOCKED", "EXECUTOR_MISSING")
    ids = {key: submit(perch, key, "--detach")["id"] for key in ("running", "queued", "cancelled")}
    perch.ok("cancel", ids["cancelled"])
    perch.await_state(ids["cancelled"], "CANCELLED")
    pid = read_pid(perch.work / "pid")
    wait_until(lambda: perch.ok("logs", ids["running"]))
    backup = back_up(perch)
    (perch.work / "missing").write_text(f"#!/bin/sh\n{count}\n")
    (perch.work / "missing").chmod(0o700)

    said = other.ok("restore", backup).decode()

    assert "marked 3 sessions LOST" in said
    assert "keys first used after the backup are unknown" in said and "live again" in said
    sessions = {key: submit(other, key) for key in commands}
    assert {key: outcome(session)[0] for key, session in sessions.items()} == {
        "blocked": "LOST",
        "running": "LOST",
        "queued": "LOST",
        "cancelled": "CANCELLED",
    }
    assert "restored from the backup" in sessions["queued"]["exit_detail"]
    assert other.cat(sessions["running"]["stdout"]) == b"so far\n"
    assert len(other.json("ls", "--state", "lost")["sessions"]) == 3
    assert other.json("ls", "--state", "blocked")["sessions"] == []
    assert (perch.work / "launches").read_text() == "x\n"
    assert is_running(pid), "the restore ended a process of the home that was backed up"


def test_a_chat_in_a_worktree_is_closed_and_its_repository_is_left_alone(perch, other):
    checkout(perch)
    perch.run("--chat", "plain", script({"say": "Hi."}))
    first = perch.run("--chat", "apart", "--worktree", script({"say": "Hi."}))
    busy = perch.start("--worktree", "--", "sh", "-c", gate(perch.root / "go"))
    perch.await_state(busy, "RUNNING")
    entries = set(os.listdir(perch.work / ".git/worktrees"))

    report = other.json("restore", back_up(perch))

    assert report["closed_chats"] == [{"tenant": "local", "name": "apart"}]
    assert [chat["name"] for chat in other.json("chat", "ls")["chats"]] == ["plain"]
    again = other.run("--chat", "apart", "--worktree", script({"say": "Hi."}))
    assert outcome(again)[0] == "SUCCEEDED" and again["chat_id"] != first["chat_id"]
    assert len(entries) == 2 and entries < set(os.listdir(perch.work / ".git/worktrees"))


def test_a_backup_is_of_its_first_moment_whatever_is_purged_or_ends_meanwhile(perch, api, other):
    contents = {put(perch, content): content for content in (noise(6 << 20, n) for n in range(6))}
    session = perch.start("--", "sh", "-c", f"echo so far; {gate('go')}; echo later")
    wait_until(lambda: perch.ok("logs", session))
    stub = backup_service_pb2_grpc.BackupServiceStub(api.channel)
    pieces = stub.CreateBackup(backup_service_pb2.CreateBackupRequest(), timeout=DEADLINE)
    backup = next(pieces).data

    (perch.work / "go").touch()
    perch.wait(session)
    perch.ok("purge", *contents)
    later = put(perch, b"later")
    assert "purged" in perch.error("cat", min(contents))
    assert list((perch.home / "artifacts").glob("*/*")), "the daemon had already sent everything"
    backup += b"".join(piece.data for piece in pieces)

    wait_until(
        lambda: not list((perch.home / "artifacts").glob("*/*")), "the purged files' removal"
    )
    other.ok("restore", "-", stdin=backup)
    assert all(other.ok("cat", ref) == content for ref, content in contents.items())
    assert other.cat(other.show(session)["stdout"]) == b"so far\n"
    assert "no artifact" in other.error("cat", later)


def test_backups_amid_sessions_and_retention_have_no_damage(perch):
    perch.configure({"store": {"retention": "300ms"}})
    done = threading.Event()

    def churn():
        while not done.is_set():
            perch.sh("head -c 300000 /dev/urandom")

    perch.ok("status")
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(15):
            assert perch.json("backup", "backup.tar")["damaged_artifacts"] == "0"
    finally:
        done.set()
        thread.join()
    perch.ok("restore", "--check", "backup.tar")


def test_a_backup_names_what_is_damaged_in_the_store_and_keeps_the_rest(perch, other):
    cut, missing, whole = (put(perch, noise(100_000, seed)) for seed in range(3))
    os.truncate(next(perch.home.glob(f"artifacts/*/{cut}")), 50_000)
    next(perch.home.glob(f"artifacts/*/{missing}")).unlink()

    result = perch.call("backup", "--json", "backup.tar")

    assert result.returncode == 1
    assert set(json.loads(result.stdout)["damaged_refs"]) == {cut, missing}
    assert other.call("restore", "backup.tar").returncode == 1
    assert other.ok("cat", whole) == noise(100_000, 2)
    assert "damaged" in other.error("cat", cut)


def test_a_backup_that_fails_leaves_the_earlier_file(perch):
    backup = back_up(perch)
    earlier = backup.read_bytes()
    perch.ok("stop")
    perch.configure({"queue": {"max_runing": 1}})

    assert "max_runing" in perch.error("backup", backup)
    assert "not a plain file" in perch.error("backup", ".")
    assert "No such file" in perch.error("backup", "nowhere/backup.tar")
    assert backup.read_bytes() == earlier and os.listdir(perch.work) == ["backup.tar"]


def test_a_bad_backup_is_refused_with_the_cause_and_leaves_nothing(perch, other):
    ref = put(perch, noise(100_000))
    backup = back_up(perch)
    whole = backup.read_bytes()

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    def with_version(field):
        later = (f'"{field}":1'.encode(), f'"{field}":2,"more":1'.encode())
        return repacked(backup, lambda name, content: [(name, content.replace(*later))])

    def renamed(to):
        return repacked(backup, lambda name, content: [(to if ref in name else name, content)])

    cases = [
        (b"", "not a perch backup"),
        (noise(5000), "not a perch backup"),
        (repacked(backup, lambda name, content: [("x", content)]), "not a perch backup"),
        (flipped(60_000), f"{ref} does not match its checksum"),
        (
            repacked(backup, lambda name, content: [] if ref in name else [(name, content)]),
            "damaged",
        ),
        (renamed("artifacts/../../outside"), "does not belong"),
        (renamed("config.toml"), "does not belong"),
        (
            with_version("format_version"),
            "the backup has version 2, and this release reads up to 1",
        ),
        (with_version("journal_version"), "journal has version 2"),
    ]
    with tarfile.open(backup) as members:
        for member in members.getmembers()[1:]:
            cases += [(whole[:at], "cut short") for at in (member.offset, member.offset_data + 9)]
            cases += [(flipped(at), "damaged") for at in (member.offset, member.offset_data + 9)]

    for content, cause in cases:
        assert cause in other.error("restore", "-", stdin=content)
        assert cause in other.error("restore", "--check", "-", stdin=content)
        assert files_of(other) == set()


def test_a_restore_needs_a_home_with_no_daemon_and_no_store(perch):
    backup = back_up(perch)
    later = perch.sh("true")

    assert "a daemon" in perch.error("restore", backup)
    perch.ok("stop")
    assert "already has a store" in perch.error("restore", backup)
    assert "PERCH_ADDRESS" in perch.error("restore", backup, env={"PERCH_ADDRESS": "unix:absent"})
    assert perch.show(later["id"]) == later


@pytest.mark.parametrize("point", ["restore.after_unpack", "restore.after_move"])
def test_after_a_restore_is_killed_no_daemon_starts_until_one_has_finished(perch, other, point):
    ref = put(perch, noise(100_000))
    backup = back_up(perch)

    assert other.call("restore", backup, env={"PERCH_CRASH_AT": point}).returncode == -9

    assert "has not finished" in other.error("status")
    other.ok("restore", backup)
    assert other.ok("cat", ref) == noise(100_000)


def test_clients_still_reach_a_restored_daemon_and_a_revoked_token_is_live_again(perch, other):
    for home in (perch, other):
        home.configure({"api": {"listen": "127.0.0.1:0"}})
    tokens = {
        role: perch.ok("token", "create", role, "--role", role).decode().strip()
        for role in ("operator", "viewer")
    }
    authority = perch.root / "authority.pem"
    authority.write_bytes(perch.ok("token", "authority"))

    def remote(home, role):
        address = home.json("status")["api"]["address"]
        return {
            "PERCH_ADDRESS": address,
            "PERCH_CA_FILE": str(authority),
            "PERCH_TOKEN": tokens[role],
        }

    assert "operator" in perch.error("backup", "backup.tar", env=remote(perch, "viewer"))
    perch.ok("backup", "backup.tar", env=remote(perch, "operator"))
    perch.ok("token", "revoke", "viewer")
    other.ok("restore", "backup.tar")

    other.ok("ls", env=remote(other, "viewer"))


def test_a_backup_of_the_first_release_restores_and_reads_back_whole(perch):
    """The two files were made once, by 0.1.0. A release that fails here cannot read its stores."""
    expected = json.loads((DATA / "backup-v1.json").read_text())
    perch.configure({"store": {"retention": 0}, "chats": {"idle_timeout": 0}})

    def holds(found, wanted):
        """Later releases may add fields."""
        if isinstance(wanted, dict):
            return all(key in found and holds(found[key], wanted[key]) for key in wanted)
        if isinstance(wanted, list):
            return len(found) == len(wanted) and all(map(holds, found, wanted))
        return found == wanted

    perch.ok("restore", DATA / "backup-v1.tar")

    for command, answer in expected["answers"].items():
        assert holds(perch.json(*command.split()), answer), command
    for command, digest in expected["contents"].items():
        assert hashlib.sha256(perch.ok(*command.split())).hexdigest() == digest, command
    lost = perch.json("ls", "--state", "lost")["sessions"]
    assert {s["key"]: perch.cat(s["stdout"]).decode() for s in lost} == expected["lost"]
    for key in ["failed", *expected["lost"]]:
        assert "already names session" in perch.error("run", "--key", key, "--", "true")
    perch.ok("doctor", "--scrub")
