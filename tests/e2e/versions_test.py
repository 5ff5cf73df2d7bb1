"""Whatever a later release wrote or started is refused with the cause, and left as it is."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import threading

import pytest
from harness import BIN, DEADLINE, gate, kill_and_wait, outcome, wait_until
from knowledge.sources import STDIO_STORE
from paths.proxied import Proxied, route

LATER = "has version 2, and this release reads up to 1"
# Protobuf's fields 1 and 15, each with the value 2.
FIELD_1, FIELD_15 = b"\x08\x02", b"\x78\x02"


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def framed(message):
    return struct.pack("<I", len(message)) + message


@contextlib.contextmanager
def later_keeper(directory, name, greeting):
    """Holds the directory's lock and greets each connection. Gives all that it was sent."""
    lock = os.open(directory, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    (directory / name).unlink(missing_ok=True)
    heard = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, contextlib.suppress(OSError):
                    connection.sendall(greeting)
                    heard.append(connection.recv(4096))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{lock}/{name}")
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield heard
        listener.shutdown(socket.SHUT_RDWR)
    os.close(lock)


def run_with_descriptors(argv, descriptors, plan=b""):
    """Starts one of perch's programs with `descriptors` as its 3, 4 and so on."""
    moves = " ".join(f"{number}<&{fd}" for number, fd in enumerate(descriptors, 3))
    process = subprocess.Popen(
        ["bash", "-c", f'exec "$@" {moves}', "bash", *argv],
        pass_fds=descriptors,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    process.stdin.write(plan)
    process.stdin.close()
    return process


@contextlib.contextmanager
def started_as_keeper(perch, argv, plan=b""):
    """Gives the process and a connection to it."""
    lock = os.open(perch.work, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as connection:
        listener.bind(str(perch.root / "socket"))
        listener.listen()
        connection.settimeout(DEADLINE)
        connection.connect(str(perch.root / "socket"))
        high = [fcntl.fcntl(fd, fcntl.F_DUPFD, 20) for fd in (lock, listener.fileno())]
        with run_with_descriptors(argv, high, plan) as process:
            try:
                yield process, connection
            finally:
                process.kill()
                for fd in (lock, *high):
                    os.close(fd)


def test_a_later_journal_is_not_even_opened(perch):
    session = perch.sh("true")
    perch.ok("stop")
    (perch.home / "journal/format").write_text("2\n")
    before = contents(perch.home / "journal")

    assert LATER in perch.error("status")

    assert contents(perch.home / "journal") == before
    (perch.home / "journal/format").unlink()
    assert perch.show(session["id"]) == session


@pytest.mark.parametrize("name", ["exit", "started", "gateway/account"])
def test_a_later_keepers_files_wait_for_a_daemon_that_can_read_them(perch, name):
    field = FIELD_1 if name == "exit" else FIELD_15
    session = perch.start(
        "--max-spend", "1", "--", "sh", "-c", f"echo x >> n; {gate('go')}; echo a"
    )
    perch.await_state(session, "RUNNING")
    perch.ok("stop")
    (perch.work / "go").touch()
    wait_until(lambda: not perch.keepers())
    directory = perch.home / "sessions" / session
    ours = (directory / name).read_bytes()
    (directory / name).write_bytes(ours + field)
    before = contents(directory)

    wait_until(lambda: LATER in perch.show(session)["wait_detail"])

    assert contents(directory) == before
    (directory / name).write_bytes(ours)
    ended = perch.wait(session)
    assert (outcome(ended)[0], perch.cat(ended["stdout"])) == ("SUCCEEDED", b"a\n")
    assert (perch.work / "n").read_text() == "x\n"


def test_a_later_keeper_is_told_nothing_but_a_cancel_and_is_not_replaced(perch):
    perch.ok("queue", "pause")
    session = perch.start("--", "touch", "launched")
    (keeper,) = wait_until(perch.keepers)
    perch.ok("stop")
    kill_and_wait(keeper)

    with later_keeper(perch.home / "sessions" / session, "control", framed(FIELD_1)) as heard:
        perch.ok("queue", "resume")
        wait_until(lambda: LATER in perch.show(session)["wait_detail"] and len(heard) > 1)
        assert not any(heard) and not perch.keepers()
        cancel = perch.popen("cancel", session)
        wait_until(lambda: framed(b"\x1a\x00\x78\x01") in heard)

    cancel.communicate(timeout=DEADLINE)
    assert outcome(perch.wait(session))[0] == "CANCELLED"
    assert not (perch.work / "launched").exists()


def test_a_keeper_launches_nothing_for_a_later_daemon(perch):
    with started_as_keeper(perch, [BIN / "perch-keeper", perch.work]) as (keeper, connection):
        connection.sendall(framed(b"\x12\x00" + FIELD_15))

        assert LATER in keeper.stderr.read().decode()
    assert os.listdir(perch.work) == []


def test_a_gateway_refuses_a_later_plan(perch):
    ours, its = socket.socketpair()
    directory = os.fsencode(perch.work)
    plan = b"\x0a" + bytes([len(directory)]) + directory + FIELD_15
    with ours, its, run_with_descriptors([BIN / "perch-gateway"], [its.fileno()], plan) as gateway:
        assert gateway.wait(DEADLINE) == 1
        assert LATER.encode() in ours.recv(4096)
    assert os.listdir(perch.work) == []


def test_a_later_lease_stays_as_it_is_and_its_chat_goes_direct(perch):
    with contextlib.closing(Proxied(perch, "caveman")) as rig:
        assert route(rig.run("--chat", "c"))[0] == "CAVEMAN"
        (lease,) = (perch.home / "leases").iterdir()
        assert (lease / "format").read_text() == "1\n"
        (lease / "format").write_text("2\n")
        before = contents(lease)

        session = rig.run("--chat", "c")

    assert route(session) == ("DIRECT", "PROXY_START_FAILED") and LATER in session["path_detail"]
    assert contents(lease) == before


def test_a_later_source_keeper_is_asked_nothing_and_is_not_replaced(perch):
    source = {"kind": "memory", "purpose": "team", "command": STDIO_STORE, "idle_timeout": "1ms"}
    store = {"STORE": str(perch.root / "store")}
    perch.configure({"knowledge.notes": {**source, "required": True}, "knowledge.notes.env": store})
    assert outcome(perch.sh("true", "--knowledge", "notes"))[0] == "SUCCEEDED"
    (directory,) = (perch.home / "sources").iterdir()

    with later_keeper(directory, "socket", b"2\n") as heard:
        session = perch.sh("true", "--knowledge", "notes")

    assert outcome(session) == ("BLOCKED", "SOURCE_UNAVAILABLE") and LATER in session["exit_detail"]
    assert not any(heard)
    assert len((perch.root / "store.starts").read_text().splitlines()) == 1


def test_a_source_keeper_starts_no_server_from_a_later_plan(perch):
    one_minute = b"\x20\xe0\xd4\x03"
    with started_as_keeper(perch, [BIN / "perch-source-keeper"], one_minute + FIELD_15) as (
        _,
        link,
    ):
        link.sendall(b'{"id":0,"method":"tools/list","params":{}}\n')
        with link.makefile() as lines:
            assert lines.readline() == "1\n"
            assert LATER in lines.readline()
