"""The artifact store under crashes, a lost journal and clients that go away or hog it."""

import os
import queue
import random

import grpc
import pytest
from api import Api, refusal
from api import artifact_service_pb2 as store
from harness import DEADLINE, wait_until

CONTENT = os.urandom(100_000)


def files(perch):
    return [path for path in (perch.home / "artifacts").rglob("*") if path.is_file()]


def crashing_at(perch, point):
    perch.ok("stop")
    perch.ok("status", env={"PERCH_CRASH_AT": point})
    return Api(perch)


def refs(perch, *flags):
    return [
        artifact["content"]["ref"] for artifact in perch.json("refs", *flags).get("artifacts", [])
    ]


def test_a_new_journal_costs_no_file_and_a_scrub_names_them(perch):
    perch.ok("put", "--pin", stdin=CONTENT)
    [file] = files(perch)
    perch.ok("stop")
    (perch.home / "journal").rename(perch.root / "old-journal")
    perch.configure({"store": {"retention": "200ms"}})

    perch.ok("put", stdin=CONTENT)
    wait_until(lambda: len(files(perch)) < 2, "a collection")

    assert files(perch) == [file]
    report = perch.call("doctor", "--scrub")
    assert report.returncode != 0 and str(file).encode() in report.stdout


def test_a_put_that_a_crash_cut_short_leaves_no_file(perch):
    api = crashing_at(perch, "store.before_put")
    assert refusal(lambda: api.put(CONTENT, pinned=True))[0] == "UNAVAILABLE"
    assert len(files(perch)) == 1
    perch.configure({"store": {"retention": "1s"}})

    assert refs(perch) == []
    wait_until(lambda: not files(perch))


def test_a_put_whose_answer_was_lost_can_be_found_and_repeated(perch):
    api = crashing_at(perch, "store.after_put")
    assert refusal(lambda: api.put(CONTENT, pinned=True, request_id="k"))[0] == "UNAVAILABLE"

    [ref] = refs(perch, "--pinned")
    assert perch.ok("put", "--key", "k", stdin=CONTENT).decode() == ref + "\n"
    assert "other content" in perch.error("put", "--key", "k", stdin=b"other")
    assert (refs(perch, "--pinned"), len(files(perch))) == ([ref], 1)

    perch.ok("keep", "--release", ref)
    perch.ok("purge", ref)
    assert perch.ok("put", "--key", "k", stdin=CONTENT).decode() == ref + "\n"
    assert perch.ok("cat", ref) == CONTENT


def test_a_purge_that_a_crash_cut_short_is_no_damage_and_can_be_completed(perch):
    session = perch.sh("echo private; head -c 100000 /dev/urandom >&2")
    api = crashing_at(perch, "store.after_expiry")
    request = store.PurgeArtifactsRequest(owner=session["id"])
    assert refusal(lambda: api.artifacts.PurgeArtifacts(request))[0] == "UNAVAILABLE"

    assert "purged" in perch.error("cat", session["stderr"]["ref"])
    perch.ok("doctor", "--scrub")
    assert b"quotes in 1 session" in perch.ok("purge", "--session", session["id"])
    assert b"private" not in perch.ok("show", session["id"]).replace(b"echo private", b"")
    assert not files(perch)


def test_a_stream_that_does_not_say_where_it_ends_stores_nothing(perch, api):
    def put(*pieces):
        requests = (store.PutArtifactRequest(**piece) for piece in pieces)
        return api.artifacts.PutArtifact(requests, timeout=DEADLINE)

    for pieces in (
        [],
        [{"data": CONTENT, "size": len(CONTENT)}],
        [{"last": True}, {"data": b"more"}],
    ):
        assert refusal(lambda pieces=pieces: put(*pieces))[0] == "INVALID_ARGUMENT"
    assert (refs(perch), files(perch)) == ([], [])
    assert put({"data": b"four", "last": True}).artifact.content.size == 4


def test_a_put_under_way_holds_its_id_and_its_part_of_the_quota(perch):
    perch.configure({"store": {"quota": "6MiB"}})
    perch.ok("status")
    api = Api(perch)
    pieces = queue.Queue()
    call = api.artifacts.PutArtifact.future(iter(pieces.get, None))
    for _ in range(7):
        pieces.put(store.PutArtifactRequest(data=os.urandom(1 << 20), request_id="k"))
    wait_until(lambda: sum(file.stat().st_size for file in files(perch)) > 4 << 20)

    assert refusal(lambda: api.put(b"", request_id="k"))[0] == "ABORTED"
    assert refusal(lambda: api.put(os.urandom(3 << 20)))[0] == "RESOURCE_EXHAUSTED"
    call.cancel()
    pieces.put(None)
    wait_until(lambda: not files(perch))


def test_slow_searches_hold_up_no_session_and_no_read(perch, api):
    letters = "".join(random.Random(1).choices("ab", k=999))
    lines = "\n".join(letters[n:] + letters[:n] for n in range(999)).encode()
    content = api.put(*[lines] * 20).content
    request = store.GrepArtifactRequest(ref=content.ref, pattern="a.{300}c")
    searches = [api.artifacts.GrepArtifact(request) for _ in range(8)]

    assert api.read(api.wait(api.sh("echo hi")).stdout) == b"hi\n"
    assert all([search.cancel() for search in searches]), "a search had ended"


@pytest.mark.parametrize("reason", ["expired", "purged", "other"])
def test_a_program_can_tell_why_a_ref_is_not_found(perch, reason):
    perch.configure({"store": {"retention": "100ms" if reason == "expired" else 0}})
    ref = perch.ok("put", stdin=b"text").decode().strip()
    if reason == "purged":
        perch.ok("purge", ref)
    if reason == "other":
        ref += "0"
    wait_until(lambda: perch.call("cat", ref).returncode == 3)

    with pytest.raises(grpc.RpcError) as error:
        Api(perch).artifacts.ProjectArtifact(store.ProjectArtifactRequest(ref=ref))
    assert dict(error.value.trailing_metadata())["perch-error"] == reason
