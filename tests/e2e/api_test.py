"""The gRPC API, from a client in another language."""

from pathlib import Path

from api import Reason, State, messages, refusal
from harness import DEADLINE, gate, script, wait_until


def kinds(responses):
    return [item.event.WhichOneof("kind") for item in responses if item.HasField("event")]


def test_fifty_concurrent_requests_with_one_key_launch_one_process(perch, api):
    request = api.request(key="once", command={"argv": ["sh", "-c", "echo x >> launches"]})
    calls = [api.sessions.StartSession.future(request, timeout=DEADLINE) for _ in range(50)]
    replies = [call.result() for call in calls]

    assert len({reply.session.id for reply in replies}) == 1
    assert sum(reply.created for reply in replies) == 1
    assert api.wait(replies[0].session).state == State.SESSION_STATE_SUCCEEDED
    assert (perch.work / "launches").read_text() == "x\n"


def test_waiting_clients_hold_no_threads(perch, api):
    session = api.sh(gate("go"))
    request = messages.WaitSessionRequest(id=session.id)
    waits = [api.sessions.WaitSession.future(request, timeout=DEADLINE) for _ in range(500)]
    watches = [api.watch(session) for _ in range(100)]
    for watch in watches:
        next(watch)

    assert len(list(Path(f"/proc/{perch.daemon_pid()}/task").iterdir())) < 100
    for abandoned in waits[:100] + watches[:50]:
        abandoned.cancel()
    (perch.work / "go").touch()
    assert {wait.result().session.state for wait in waits[100:]} == {State.SESSION_STATE_SUCCEEDED}
    assert {list(watch)[-1].session.state for watch in watches[50:]} == {
        State.SESSION_STATE_SUCCEEDED
    }


def test_a_wait_with_a_timeout_returns_the_session_as_it_is(api):
    waited = api.wait(api.sh("sleep 600"), timeout={"nanos": 1000})
    assert waited.state in (State.SESSION_STATE_STARTING, State.SESSION_STATE_RUNNING)


def test_a_watch_gives_common_events_and_ends_with_the_result(api):
    steps = [{"say": "Looking."}, {"run": "echo hi"}, {"write": {"path": "a", "content": ""}}]
    for agent in ("claude", "codex", "opencode"):
        session = api.start(agent={"name": agent, "prompt": script(*steps)})
        responses = list(api.watch(session))

        assert {"message", "tool_call", "tool_result", "file_change", "usage"} == set(
            kinds(responses)
        )
        assert any(item.event.tool_result.output.strip() == "hi" for item in responses)
        assert responses[-1].session == api.wait(session)


def test_a_watch_resumes_from_every_cursor_with_no_gap_or_repeat(api):
    steps = [{"run": "true"}, {"write": {"path": "a", "content": ""}}, {"say": "Done."}]
    session = api.wait(api.start(agent={"name": "opencode", "prompt": script(*steps)}))
    whole = list(api.watch(session))

    assert len(whole) > 5
    for index, response in enumerate(whole):
        assert list(api.watch(session, cursor=response.cursor)) == whole[index + 1 :]


def test_a_watch_serves_output_while_the_session_runs(perch, api):
    session = api.sh(f"echo first; {gate('go')}; echo second")
    early = next(item for item in api.watch(session) if item.HasField("event"))
    assert early.event.output.data == b"first\n"
    assert kinds(api.watch(session, no_follow=True)) == ["output"]

    (perch.work / "go").touch()
    rest = [item.event.output for item in api.watch(session, cursor=early.cursor)]
    assert [(piece.offset, piece.data) for piece in rest if piece.data] == [(6, b"second\n")]


def test_a_cursor_of_another_session_is_refused(api):
    cursor = list(api.watch(api.sh("true")))[-1].cursor
    other = api.sh("true")
    assert refusal(lambda: list(api.watch(other, cursor=cursor)))[0] == "INVALID_ARGUMENT"


def test_cancel_is_repeatable_and_refused_after_another_end(api):
    def cancel(session):
        return api.sessions.CancelSession(messages.CancelSessionRequest(id=session.id)).session

    running = api.sh("sleep 600")
    assert cancel(running).cancel_requested
    ended = api.wait(running)
    assert ended.exit_reason == Reason.EXIT_REASON_CANCELLED
    assert cancel(running) == ended

    done = api.wait(api.sh("true"))
    assert refusal(lambda: cancel(done))[0] == "FAILED_PRECONDITION"


def test_lists_are_filtered_and_paged_newest_first(api):
    parent = api.wait(api.start(agent={"name": "codex", "prompt": "Hello"}))
    ids = [
        api.wait(
            api.sh(
                f"exit {n % 2}",
                labels={"third": str(n % 3), "team": "a"},
                association_id=f"job-{n // 4}",
                parent_id=parent.id if n < 2 else "",
            )
        ).id
        for n in range(9)
    ]
    running = api.sh("sleep 600").id

    def listed(**conditions):
        found, token = [], ""
        while True:
            page = api.list(filter=conditions, page_size=2, page_token=token)
            assert len(page.sessions) <= 2
            found += [session.id for session in page.sessions]
            if not (token := page.next_page_token):
                return found[::-1]

    failed, active = [State.SESSION_STATE_FAILED], [State.SESSION_STATE_RUNNING]
    wait_until(lambda: listed(states=active) == [running])
    assert listed() == [parent.id, *ids, running]
    assert listed(states=failed + active) == [*ids[1::2], running]
    assert listed(labels={"third": "0", "team": "a"}) == ids[::3]
    assert listed(association_id="job-1", states=failed) == [ids[5], ids[7]]
    assert listed(parent_id=parent.id) == ids[:2]
    assert listed(agent="codex") == [parent.id]
    assert listed(labels={"team": "b"}) == []
    assert refusal(lambda: api.list(page_token="junk"))[0] == "INVALID_ARGUMENT"


def test_an_artifact_is_read_by_range(api):
    stdout = api.wait(api.sh("printf 0123456789")).stdout

    assert api.read(stdout, bytes={"offset": 2, "length": 3}) == b"234"
    assert api.read(stdout, bytes={"offset": 8, "length": 2**64 - 1}) == b"89"
    assert api.read(stdout, bytes={"offset": 10}) == b""
    assert refusal(lambda: api.read(stdout, bytes={"offset": 11}))[0] == "OUT_OF_RANGE"


def test_a_tenant_sees_only_its_own_keys_sessions_and_artifacts(api):
    mine = api.wait(api.sh("echo mine", key="k"))
    theirs = api.wait(api.sh("echo theirs", key="k", tenant="other"))

    assert (mine.tenant, theirs.tenant) == ("local", "other")
    assert [session.id for session in api.list(tenant="other").sessions] == [theirs.id]
    assert api.read(theirs.stdout, tenant="other") == b"theirs\n"
    assert refusal(lambda: api.read(theirs.stdout))[0] == "NOT_FOUND"
    request = messages.GetSessionRequest(id=theirs.id)
    assert refusal(lambda: api.sessions.GetSession(request))[0] == "NOT_FOUND"


def test_health_says_serving(api):
    # An empty HealthCheckRequest, and a response whose field 1 is SERVING.
    assert api.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
