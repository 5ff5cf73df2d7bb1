"""The daemon dies in the middle of a call, and another takes its place."""

import os
import signal

import pytest
from perch.v1.artifact_service_pb2 import (
    ByteRange,
    GrepArtifactRequest,
    LineRange,
    ListArtifactsRequest,
    ListArtifactsResponse,
)
from perch.v1.daemon_service_pb2 import GetStatusRequest, GetStatusResponse
from support import DEADLINE, agent, gate, in_background, shell, wait_until

from perch_client import SessionState, errors


@pytest.fixture(scope="module")
def lines():
    """More than gRPC's buffers hold, so that a reader which pauses leaves the rest unsent."""
    return [b"%d %s\n" % (number, b"x" * 4000) for number in range(1, 6001)]


def end(daemon, client, ending):
    os.kill(client.call(GetStatusRequest(), GetStatusResponse).pid, ending)
    wait_until(lambda: not daemon.running)


def crash_during(daemon, point, function, *arguments):
    daemon.kill()
    daemon.start({"PERCH_CRASH_AT": point})
    result = in_background(function, *arguments)
    wait_until(lambda: not daemon.running)
    daemon.start()
    return result.result(DEADLINE)


def test_a_start_whose_answer_is_lost_launches_once(perch_daemon, client):
    spec = agent(perch_daemon, {"say": "Once."})

    session = crash_during(perch_daemon, "daemon.after_claim", client.run, spec)

    assert session.state == SessionState.SESSION_STATE_SUCCEEDED
    assert [listed.id for listed in client.list_sessions()] == [session.id]
    assert len(perch_daemon.launches()) == 1


def test_a_put_whose_answer_is_lost_stores_once(perch_daemon, client):
    content = os.urandom(3_000_000)

    artifact = crash_during(perch_daemon, "store.after_put", client.put, content)

    assert client.read(artifact) == content
    assert len(client.call(ListArtifactsRequest(), ListArtifactsResponse).artifacts) == 1


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_wait_outlasts_the_daemon(perch_daemon, client, repeats, ending):
    session = client.start(shell(perch_daemon, f"touch began; {gate('go')}; echo done"))
    waiting = in_background(client.wait, session)
    wait_until((perch_daemon.work / "began").exists)

    end(perch_daemon, client, ending)
    wait_until(repeats)
    perch_daemon.start()
    (perch_daemon.work / "go").touch()

    assert client.read(waiting.result(DEADLINE).stdout) == b"done\n"


def test_a_watch_has_no_gap_or_repeat_over_two_restarts(perch_daemon, client, repeats):
    steps = [{"say": "1"}, {"run": gate("1")}, {"say": "2"}, {"run": gate("2")}, {"say": "3"}]
    session = client.start(agent(perch_daemon, *steps))

    updates = []
    for update in client.watch(session):
        updates.append(update)
        if (text := update.event.message.text) in ("1", "2"):
            end(perch_daemon, client, signal.SIGKILL if text == "1" else signal.SIGTERM)
            (perch_daemon.work / text).touch()
            perch_daemon.start()

    def events(updates):
        return [update.event for update in updates if update.HasField("event")]

    states = [update.session.state for update in updates if update.HasField("session")]
    assert len(repeats()) >= 2
    assert events(updates) == events(client.watch(session))
    assert [event.message.text for event in events(updates) if event.message.text] == list("123")
    assert states == sorted(set(states))
    assert updates[-1].session.state == SessionState.SESSION_STATE_SUCCEEDED


def test_reads_and_searches_go_on_where_they_broke_off(perch_daemon, connect, repeats, lines):
    content = b"".join(lines)
    artifact = connect().put(content)
    # A connection each, so that no stream widens another's window.
    streams = [
        connect().read_pieces(artifact),
        connect().read_pieces(artifact, ByteRange(offset=7, length=len(content) - 20)),
        connect().read_pieces(artifact, LineRange(first=3, last=5990)),
        connect().grep(GrepArtifactRequest(ref=artifact.ref, pattern="x")),
    ]
    firsts = [next(stream) for stream in streams]

    perch_daemon.restart()

    results = []
    for first, stream in zip(firsts, streams, strict=True):
        before = len(repeats())
        results.append([first, *stream])
        assert len(repeats()) > before
    expected = [content, content[7:-13], b"".join(lines[2:5990])]
    assert [b"".join(got) == want for got, want in zip(results, expected, strict=False)] == [
        True
    ] * 3
    assert [line.number for line in results[3]] == list(range(1, 6001))


def test_an_outage_ends_a_call_at_its_patience_or_its_timeout(perch_daemon, connect):
    perch_daemon.kill()
    spec = agent(perch_daemon)

    with pytest.raises(errors.Unavailable, match="no daemon answers at unix:.*perch.sock") as lost:
        connect(patience=0.05).start(spec)
    with pytest.raises(errors.DeadlineExceeded):
        connect(patience=DEADLINE).run(spec, timeout=0.05)

    perch_daemon.start()
    assert connect().start(spec, key=lost.value.key).key == lost.value.key
