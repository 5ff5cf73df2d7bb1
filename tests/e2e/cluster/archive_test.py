"""Results outlive their node, in a real S3 store."""

import hashlib
import random
import subprocess
from pathlib import Path

import pytest
from harness import BIN, DEADLINE, IS_SANITIZED, gate, outcome, wait_until
from torture.crash_plan import ARCHIVE_POINTS

from cluster.conftest import short_directory
from cluster.seaweed import BUCKET, CREDENTIALS, SECRET_KEY, Seaweed

# Too large for a record, even compressed.
LONG = random.Random(1).randbytes(100_000)


@pytest.fixture(scope="session")
def store(network, authority):
    host = network.take_host()
    with short_directory() as root:
        try:
            yield Seaweed(root, host, authority)
        finally:
            network.release(host)


def settings(store, **keys):
    return {"archive": {"url": store.url, "bucket": BUCKET, **keys}}


@pytest.fixture
def pair(cluster, store):
    return cluster.start(2, settings(store), CREDENTIALS)


def status_of(node):
    return next(each for each in node.rpc.ListNodes().nodes if each.is_self)


def await_copies(node):
    wait_until(lambda: status_of(node).unarchived == 0, f"an empty backlog on {node.name}")


def put(node, content, *flags):
    return node.ok("put", *flags, stdin=content).decode().strip()


def lose(node, survivor):
    await_copies(node)
    node.wipe()
    survivor.await_view(**{node.name: "UNREACHABLE"})


def stored_keys(store, cluster, folder=""):
    return [key.partition("/")[2] for key in store.keys(f"{cluster.prefix}/{folder}")]


def holds(store, cluster, secret):
    return any(secret in store.get(key) for key in store.keys(f"{cluster.prefix}/"))


def peak_memory(node):
    status = Path(f"/proc/{node.daemon.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def test_results_are_readable_after_their_node_is_killed_and_after_it_is_removed(cluster, store):
    tables = settings(store, url=store.tls_url, authority=cluster.etcd.authority.certificate)
    a, b = cluster.start(2, tables, CREDENTIALS)
    session = a.sh("seq 100000; echo 'error: no luck' >&2; exit 3", "--key", "once")
    running = a.start("--", "sh", "-c", gate(a.work / "never"))
    a.await_state(running, "RUNNING")
    output, ref = a.cat(session["stdout"]), session["stdout"]["ref"]
    described = a.rpc.GetArtifact(ref=ref)
    projected = a.ok("project", "--ref", ref)
    binary = put(a, LONG)
    lose(a, b)

    def check():
        assert b.show(session["id"]) == b.wait(session["id"]) == session
        assert b.rpc.GetArtifact(ref=ref) == described
        assert b.ok("cat", ref) == output
        assert b.ok("cat", ref, "--lines", "99999-100000") == b"99999\n100000\n"
        assert b"77777" in b.ok("grep", "^7{5}$", ref)
        assert b.ok("project", "--ref", ref) == projected
        assert b.cat(session["stderr"]) == b"error: no luck\n"
        assert b.ok("logs", session["id"]).endswith(b"100000\n")
        assert b.ok("cat", binary) == LONG

    check()
    assert b.show(running)["state"] == "SESSION_STATE_UNREACHABLE"
    b.rpc.RemoveNode(node="a", force=True)
    # So that it has borrowed nothing.
    b.stop()
    b.serve()
    assert b.ok("logs", session["id"]).endswith(b"100000\n")
    check()
    assert outcome(b.show(running)) == ("LOST", "NODE_LOST")
    # What it borrowed is not its own.
    assert not b.rpc.ListArtifacts().artifacts
    assert b.json("backup", b.root / "backup.tar").get("artifacts", "0") == "0"


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer holds on to freed memory")
def test_a_large_artifact_goes_both_ways_in_bounded_memory(cluster, store, pair):
    a, b = pair
    source, digest = a.root / "large", hashlib.sha256()
    with source.open("wb") as file:
        for number in range(1300):
            # Frames are compressed one by one, and this repeats only from frame to frame.
            piece = random.Random(number % 11).randbytes(100_000)
            file.write(piece)
            digest.update(piece)
    before = [peak_memory(node) for node in pair]
    ref = a.ok("put", source).decode().strip()
    await_copies(a)
    assert peak_memory(a) - before[0] < source.stat().st_size * 0.7
    lose(a, b)
    assert hashlib.sha256(b.ok("cat", ref)).digest() == digest.digest()
    assert peak_memory(b) - before[1] < source.stat().st_size * 0.7
    frames = store.get(f"{cluster.prefix}/frames/{ref}")
    unpacked = subprocess.run("zstdcat", input=frames, capture_output=True, check=True).stdout
    assert hashlib.sha256(unpacked).digest() == digest.digest()
    assert store.unfinished_uploads(f"{cluster.prefix}/") == []


def test_a_store_that_hangs_stops_no_session_and_no_daemon_and_catches_up(store, pair):
    a, b = pair
    with store.hanging():
        sessions = [a.sh(f"echo {number}") for number in range(3)]
        assert [session["state"] for session in sessions] == ["SESSION_STATE_SUCCEEDED"] * 3
        assert status_of(a).unarchived > 0
        assert a.stop() == 0
        assert "was silent" not in a.log.read_text() and "failed" not in a.log.read_text()
        a.serve()
        sessions.append(a.sh("echo 3"))
        a.kill()
        a.serve()
        assert status_of(a).unarchived > 0
    lose(a, b)
    assert [b.show(session["id"]) for session in sessions] == sessions
    assert [b.cat(session["stdout"]) for session in sessions] == [b"0\n", b"1\n", b"2\n", b"3\n"]


@pytest.mark.parametrize("point", ARCHIVE_POINTS)
def test_a_crash_while_copying_loses_no_copy(cluster, store, point):
    a, b = cluster.start(2, env=CREDENTIALS)
    (a.work / "long").write_bytes(LONG)
    session = a.sh("cat long")
    for node in (a, b):
        node.stop()
        node.configure(settings(store))
    a.serve(env={"PERCH_CRASH_AT": point}, wait=False)
    assert a.daemon.wait(DEADLINE) == -9
    assert stored_keys(store, cluster, "sessions/") == []
    cluster.start()
    lose(a, b)
    assert b.show(session["id"]) == session
    assert b.cat(session["stdout"]) == LONG


def test_what_happens_while_the_archive_is_off_is_made_up_for(cluster, store):
    [a] = cluster.start(1, settings(store), CREDENTIALS)
    early = put(a, b"hunter2")
    await_copies(a)
    a.stop()
    del a.tables["archive"]
    a.configure({})
    a.serve()
    a.ok("purge", early)
    late = put(a, b"late")
    a.stop()
    a.configure(settings(store))
    a.serve()
    await_copies(a)
    assert stored_keys(store, cluster, "artifacts/") == [f"artifacts/{late}"]
    assert not holds(store, cluster, b"hunter2")


@pytest.mark.parametrize("owner_is", ["up", "removed"])
def test_a_purged_secret_does_not_survive_in_the_archive(cluster, store, pair, owner_is):
    a, b = pair
    (a.work / "secret").write_text("hunter2\n")
    session = a.sh("cat secret")
    large, pinned = put(a, LONG * 50 + b"hunter2" + LONG[::-1]), put(a, b"stays")
    await_copies(a)
    store.begin_upload(f"{cluster.prefix}/frames/{large}")
    assert b"hunter2" in store.get(f"{cluster.prefix}/sessions/{session['id']}")
    if owner_is == "removed":
        lose(a, b)
        b.rpc.RemoveNode(node="a", force=True)
        assert b"hunter2" in b.ok("cat", large)

    assert b.rpc.PinArtifact(ref=pinned, pinned=True).artifact.pinned
    by_owner = b.rpc.PurgeArtifacts(owner=session["id"])
    assert (by_owner.purged, by_owner.cleared_sessions) == (2, 1)
    by_ref = b.rpc.PurgeArtifacts(refs=[large, pinned])
    assert (by_ref.purged, by_ref.kept) == (1, 1)
    if owner_is == "up":
        lose(a, b)

    assert not holds(store, cluster, b"hunter2")
    assert store.unfinished_uploads(f"{cluster.prefix}/") == []
    assert list(b.home.glob("borrowed/*")) == []
    assert "purged" in b.error("cat", large)
    assert "purged" in b.error("cat", session["stdout"]["ref"])
    assert "hunter2" not in str(b.show(session["id"]))
    assert b.ok("cat", pinned) == b"stays"


def test_what_a_gone_node_left_expires(cluster, store, pair):
    a, b = pair
    a.sh("echo short-lived")
    put(a, LONG)
    pinned = put(a, b"stays", "--pin")
    lose(a, b)
    b.configure({"store": {"retention": "100ms", "keys_outlive": "100ms"}})
    b.stop()
    b.serve()

    def only_the_pinned_is_left():
        return all(pinned in key or key == "swept" for key in stored_keys(store, cluster))

    wait_until(only_the_pinned_is_left)
    assert b.ok("cat", pinned) == b"stays"


def test_damage_in_the_store_is_an_error_and_never_wrong_bytes(cluster, store, pair):
    a, b = pair
    flipped, missing = put(a, LONG), put(a, LONG)
    lose(a, b)
    key = f"{cluster.prefix}/frames/{flipped}"
    store.put(key, store.get(key).replace(LONG[500:508], b"12345678"))
    store.ok("DELETE", f"{cluster.prefix}/frames/{missing}")
    for ref, words in ((flipped, "does not match its SHA-256"), (missing, "has lost the bytes")):
        code, message = b.rpc.attempt("ReadArtifact", ref=ref)
        assert (code, words in message) == ("DATA_LOSS", True), message


def test_another_tenant_gets_nothing(pair):
    a, b = pair
    session = a.sh("echo ours", "--tenant", "red")
    ref = session["stdout"]["ref"]
    lose(a, b)
    b.rpc.RemoveNode(node="a", force=True)
    assert b.ok("cat", ref, "--tenant", "red") == b"ours\n"
    for name, fields in [
        ("GetSession", {"id": session["id"]}),
        ("GetArtifact", {"ref": ref}),
        ("ReadArtifact", {"ref": ref}),
        ("GrepArtifact", {"ref": ref, "pattern": "."}),
        ("ProjectArtifact", {"ref": ref}),
        ("PinArtifact", {"ref": ref, "pinned": True}),
        ("PurgeArtifacts", {"refs": [ref]}),
    ]:
        assert b.rpc.attempt(name, tenant="blue", **fields)[0] == "NOT_FOUND", name
    assert b.rpc.PurgeArtifacts(tenant="blue", owner=session["id"]).purged == 0
    assert b.ok("cat", ref, "--tenant", "red") == b"ours\n"


def test_a_wrong_setting_is_named_and_costs_no_result(cluster, store):
    a = cluster.add(settings(store), CREDENTIALS)
    faults = [
        ({}, {"PERCH_ARCHIVE_SECRET_KEY": "hunter2"}, "refuses the secret key in PERCH_ARCHIVE_S"),
        ({}, {"PERCH_ARCHIVE_ACCESS_KEY": "hunter2"}, "does not know the access key in PERCH_"),
        ({"bucket": "mistyped"}, {}, 'has no bucket "mistyped"'),
        ({"url": f"http://{store.host.address}:1"}, {}, "Connection refused"),
        ({"url": store.tls_url}, {}, "certificate"),
    ]
    for keys, variables, words in faults:
        a.configure(settings(store, **keys))
        a.serve(env=variables)
        wait_until(lambda w=words: w in status_of(a).problem, words)
        assert a.sh("true")["state"] == "SESSION_STATE_SUCCEEDED"
        told = str(status_of(a)) + a.log.read_text()
        assert "hunter2" not in told and SECRET_KEY not in told
        a.stop()
    a.configure(settings(store))
    a.serve()
    await_copies(a)
    assert len(stored_keys(store, cluster, "sessions/")) == len(faults)
    assert status_of(a).problem == ""
    a.stop()
    assert "PERCH_ARCHIVE_SECRET_KEY" in a.error("serve", env={"PERCH_ARCHIVE_SECRET_KEY": ""})


def test_the_credentials_reach_no_executor_and_no_file(cluster, store):
    names = {"access_key_env": "STORE_ID", "secret_key_env": "STORE_PASSWORD"}
    variables = dict(zip(names.values(), CREDENTIALS.values(), strict=True))
    # The command line passes on its own variables, and it has these too.
    [a] = cluster.start(1, settings(store, **names), variables | CREDENTIALS)
    printed = a.cat(a.sh("env")["stdout"]).decode()
    assert "PERCH_SESSION_ID=" in printed
    assert [value for value in CREDENTIALS.values() if value in printed] == []
    await_copies(a)
    files = [path for path in a.home.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET_KEY.encode() in path.read_bytes()] == []


def test_only_a_daemon_with_an_archive_loads_libcurl():
    assert b"libcurl" not in subprocess.check_output(["ldd", BIN / "perch"])
