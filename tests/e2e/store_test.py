"""The artifact store over gRPC: limits, quotas, retention, purging and damage."""

import os
import queue

import pytest
from api import Api, refusal
from api import artifact_service_pb2 as store
from harness import AGENTS, DEADLINE, gate, outcome, script, wait_until


def configured(perch, tables):
    perch.configure(tables)
    perch.ok("status")
    return Api(perch)


def stored_bytes(perch, *flags):
    return int(perch.json("status", *flags)["store"]["stored_bytes"])


def files(perch):
    return [path for path in (perch.home / "artifacts").rglob("*") if path.is_file()]


def describe(api, content):
    return api.artifacts.GetArtifact(store.GetArtifactRequest(ref=content.ref)).artifact


def purge(api, **fields):
    return api.artifacts.PurgeArtifacts(store.PurgeArtifactsRequest(**fields), timeout=DEADLINE)


def test_content_is_compressed_at_rest_and_read_by_line(perch, api):
    lines = [f"line {n} of a log\n".encode() for n in range(1, 300_001)]
    artifact = api.put(b"".join(lines[:150_000]), b"".join(lines[150_000:]))

    assert (artifact.lines, artifact.media_type) == (300_000, "text/plain")
    assert files(perch)[0].stat().st_size == artifact.stored_bytes < artifact.content.size / 4
    assert api.read(artifact.content, lines={"first": 40_000, "last": 160_000}) == b"".join(
        lines[39_999:160_000]
    )
    assert api.read(artifact.content, lines={"first": 300_000, "last": 2**64 - 1}) == lines[-1]
    assert (
        refusal(lambda: api.read(artifact.content, lines={"first": 300_001}))[0] == "OUT_OF_RANGE"
    )
    assert refusal(lambda: api.read(artifact.content, lines={}))[0] == "INVALID_ARGUMENT"


def test_content_over_the_limit_or_short_of_its_size_stores_nothing(perch):
    api = configured(perch, {"store": {"max_artifact": "8MiB"}})
    mebibyte = os.urandom(1 << 20)

    assert "8.0 MiB" in refusal(lambda: api.put(size=9 << 20))[1]
    assert "8.0 MiB" in refusal(lambda: api.put(*[mebibyte] * 9))[1]
    assert "declared 5" in refusal(lambda: api.put(b"four", size=5))[1]
    assert (stored_bytes(perch), files(perch)) == (0, [])


def test_a_cancelled_put_leaves_nothing(perch, api):
    pieces = queue.Queue()
    call = api.artifacts.PutArtifact.future(iter(pieces.get, None))
    for _ in range(8):
        pieces.put(store.PutArtifactRequest(data=os.urandom(1 << 20), pinned=True))
    wait_until(lambda: files(perch))
    call.cancel()
    pieces.put(None)
    wait_until(lambda: not files(perch) and stored_bytes(perch) == 0)


def test_a_quota_refuses_new_work_of_that_tenant_until_a_purge(perch):
    api = configured(perch, {"store": {"quota": "100KiB"}, "tenants.big": {"quota": 0}})
    api.put(os.urandom(60_000))
    assert refusal(lambda: api.put(os.urandom(60_000)))[0] == "RESOURCE_EXHAUSTED"
    assert len(files(perch)) == 1
    api.put(os.urandom(200_000), tenant="big")

    # What a running session prints is never dropped.
    assert api.wait(api.sh("head -c 200000 /dev/urandom")).stdout.size == 200_000
    assert "quota" in refusal(lambda: api.sh("true"))[1]
    purge(api, older_than={})
    assert stored_bytes(perch) == 0
    assert stored_bytes(perch, "--tenant", "big") > 200_000
    api.sh("true")


def test_artifacts_expire_and_say_so_while_their_key_and_pinned_ones_stay(perch):
    api = configured(perch, {"store": {"retention": "1s"}})
    pinned = api.put(b"kept", pinned=True).content
    perch.ok("queue", "pause")
    session = api.start(key="k", agent={"prompt": "Hello"})
    clock = api.put(os.urandom(50_000)).content
    wait_until(lambda: describe(api, clock).expired)
    assert not files(perch)

    # The prompt is older than that, and its session still needs it.
    perch.ok("queue", "resume")
    ended = api.wait(session)
    assert ended.executor_succeeded
    wait_until(lambda: describe(api, ended.stdout).expired)
    status, message = refusal(lambda: api.read(ended.stdout))
    assert (status, "expired" in message) == ("NOT_FOUND", True)
    assert api.start(key="k", agent={"prompt": "Hello"}) == ended
    assert api.read(pinned) == b"kept"

    api.artifacts.PinArtifact(store.PinArtifactRequest(ref=pinned.ref, pinned=False))
    wait_until(lambda: describe(api, pinned).expired)


def test_a_key_is_forgotten_only_after_its_artifacts(perch):
    api = configured(perch, {"store": {"retention": "200ms", "keys_outlive": "2s"}})
    first = api.wait(api.sh("echo hi", key="k", labels={"a": "b"}))
    wait_until(lambda: not api.list().sessions)

    assert refusal(lambda: api.read(first.stdout))[0] == "NOT_FOUND"
    assert not api.list(filter={"labels": {"a": "b"}}).sessions
    assert api.sh("echo hi", key="k").id != first.id


def test_a_purge_selects_by_owner_and_takes_a_sessions_quotes_with_it(perch, api):
    session = api.wait(api.sh("echo private"))
    job = [api.put(b"a", owner="job"), api.put(b"b", owner="job", pinned=True)]
    running = api.start(agent={"prompt": script({"run": gate("go")})})

    assert refusal(lambda: purge(api))[0] == "INVALID_ARGUMENT"
    assert refusal(lambda: purge(api, refs=[job[0].content.ref, "typo"]))[0] == "NOT_FOUND"
    assert purge(api, owner="job", dry_run=True).purged == 1
    assert purge(api, owner="job", older_than={"seconds": 3600}).purged == 0
    result = purge(api, owner="job")
    assert (result.purged, result.kept) == (1, 1)
    assert purge(api, owner=running.id).kept == 1
    assert api.read(session.stdout) == b"private\n"

    assert purge(api, owner=session.id).purged == 2
    after = api.wait(session)
    assert (after.state, after.stdout, after.projection.text) == (session.state, session.stdout, "")


def test_a_purge_takes_a_sessions_quotes_after_its_artifacts_have_expired(perch):
    api = configured(perch, {"store": {"retention": "200ms"}})
    session = api.wait(api.sh("echo private"))
    wait_until(lambda: describe(api, session.stdout).expired)
    assert b"Its output expired" in perch.ok("show", session.id)

    assert purge(api, older_than={}, dry_run=True).cleared_sessions == 1
    assert api.wait(session).projection.text == "private\n"
    assert purge(api, older_than={}).cleared_sessions == 1
    assert api.wait(session).projection.text == ""


def test_a_purged_ref_is_not_forgotten_before_its_session_is_due(perch):
    api = configured(perch, {"store": {"retention": "2s", "keys_outlive": "1ms"}})
    clock = api.put(b"older than the session").content
    session = api.wait(api.sh("echo hi"))
    purge(api, owner=session.id)

    wait_until(lambda: "purged" not in refusal(lambda: api.read(session.stdout))[1])
    assert describe(api, clock).expired


def test_a_list_pages_through_the_matching_artifacts_of_one_tenant(api):
    wanted = sorted(api.put(b"x", owner="job").content.ref for _ in range(5))
    api.put(b"x", owner="job", tenant="other")
    api.put(b"x", owner="job", pinned=True)
    api.put(b"x")
    purge(api, refs=[wanted.pop()])

    listed = []
    request = store.ListArtifactsRequest(owner="job", pinned=False, page_size=3)
    while not listed or request.page_token:
        page = api.artifacts.ListArtifacts(request)
        listed.append([artifact.content.ref for artifact in page.artifacts])
        request.page_token = page.next_page_token
    assert listed == [wanted[:3], wanted[3:]]


@pytest.mark.parametrize("damage", ["flip", "truncate"])
def test_damage_is_data_loss_and_a_scrub_finds_it(perch, api, damage):
    data = os.urandom(3 << 20)
    content = api.put(data).content
    assert perch.call("doctor", "--scrub").returncode == 0
    [file] = files(perch)
    stored = bytearray(file.read_bytes())
    stored[-1000] ^= 1
    file.write_bytes(stored if damage == "flip" else stored[:-1001])

    assert refusal(lambda: api.read(content))[0] == "DATA_LOSS"
    assert api.read(content, bytes={"length": 100}) == data[:100]
    report = perch.call("doctor", "--scrub")
    assert report.returncode != 0
    assert content.ref.encode() in report.stdout


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agents_result_holds_its_message_files_failed_commands_and_check(perch, agent):
    steps = [{"write": {"path": f"file-{n}", "content": ""}} for n in range(100)]
    steps += [{"run": "test -e later"}, {"run": "exit 7"}, {"run": "touch later"}]
    steps += [{"run": "test -e later"}, {"say": "All done."}]
    check = "seq 3000; echo 'error: expected 4, got 5'; seq 3000; exit 1"
    session = perch.run("--agent", agent, "--budget", "1024", "--verify", check, script(*steps))
    text = session["projection"]["text"]

    assert len(text.encode()) <= 1024
    for fact in ["All done.", "A file-0\n", " more]", "exit 7", "error: expected 4, got 5"]:
        assert fact in text
    assert len(session["failed_commands"]) == 1


@pytest.mark.parametrize("budget", [1, 30, 100])
def test_a_failure_keeps_its_status_reason_and_ref_at_any_budget(perch, budget):
    session = perch.sh("seq 9999; seq 9999 >&2; exit 3", "--budget", str(budget))

    assert len(session["projection"]["text"].encode()) <= budget
    assert (outcome(session), session["exit_code"]) == (("FAILED", "NON_ZERO_EXIT"), 3)
    assert perch.cat(session["stderr"]).endswith(b"9999\n")


def test_a_result_names_the_parts_that_it_has_no_room_for(perch):
    text = perch.sh("seq 500; seq 500 >&2; exit 1", "--budget", "300")["projection"]["text"]

    assert text.startswith("[stderr]\n") and text.endswith("[not shown: stdout]\n")
    assert len(text.encode()) <= 300


@pytest.mark.parametrize(("errors", "chatter"), [(1, 2), (2, 1)])
def test_a_stream_that_only_chatters_yields_to_one_with_errors(perch, errors, chatter):
    command = f"seq -f 'a.c:%g:1: error: unknown name' 99 >&{errors}; seq 9999 >&{chatter}; exit 1"
    parts = perch.sh(command, "--budget", "1000")["projection"]["text"].split("[stderr]\n")

    assert 0 < len(parts[chatter - 1].encode()) < 300


def test_a_results_exact_bytes_stay_out_of_the_journal(perch):
    assert not perch.sh(r"printf 'caf\351 closed\n'")["projection"].get("exact_bytes")


def test_a_huge_outputs_result_marks_its_unscanned_middle_truly(perch):
    session = perch.sh("seq 8000000; echo 'error: the end'; exit 1")
    lines = session["projection"]["text"].splitlines()

    assert "error: the end" in lines
    assert b"was not looked at" in perch.ok("show", session["id"])
    gaps = [
        (at, line)
        for at, line in enumerate(lines[:-1])
        if "--lines " in line and lines[at + 1].isdigit()
    ]
    assert gaps
    for at, line in gaps:
        assert f"-{int(lines[at + 1]) - 1}" in line
