import asyncio
import dataclasses
import tomllib

import grpc
import pytest
from perch.v1 import artifact_service_pb2 as artifacts
from perch.v1 import session_service_pb2 as sessions
from perch.v1.session_service_pb2_grpc import SessionServiceStub
from support import DEADLINE, PACKAGE, REPOSITORY, agent, in_background, shell, wait_until

from perch_client import AsyncClient, SessionState, errors, has_ended, key_for


def test_a_key_names_one_session_and_one_spec(perch_daemon, client):
    key = key_for("job\n" * 500, "é", 7)
    spec = agent(perch_daemon, {"say": "Hello."})

    first = client.run(spec, key=key, environment={"COLOUR": "blue"})

    assert client.run(spec, key=key) == first == client.get(key=key)
    assert [launch["environment"]["COLOUR"] for launch in perch_daemon.launches()] == ["blue"]
    with pytest.raises(errors.AlreadyExists, match="prompt") as refusal:
        client.start(agent(perch_daemon, {"say": "Other."}), key=key)
    assert (refusal.value.key, refusal.value.code) == (key, grpc.StatusCode.ALREADY_EXISTS)


def test_derived_keys_never_change_and_keep_their_parts_apart():
    assert key_for("job", 7) == "job-7-830c099567eacb2b17b87569565515ff"
    assert len({key_for("a-b", "c"), key_for("a", "b-c"), key_for("1"), key_for(1)}) == 4
    with pytest.raises(TypeError):
        key_for(object())


def test_a_wait_that_times_out_leaves_the_session_running(perch_daemon, client):
    session = client.start(agent(perch_daemon, {"hang": True}))

    with pytest.raises(TimeoutError, match="0.05 s"):
        client.wait(session, timeout=0.05)
    with pytest.raises(errors.DeadlineExceeded):
        list(client.watch(session, timeout=0.05))

    assert not has_ended(list(client.watch(session, follow=False))[-1].session)
    client.cancel(session.id)
    assert client.wait(session, timeout=float("inf")).state == SessionState.SESSION_STATE_CANCELLED


def test_a_watch_goes_on_from_a_saved_cursor(perch_daemon, client):
    session = client.run(agent(perch_daemon, {"say": "1"}, {"say": "2"}))
    updates = list(client.watch(session))

    assert list(client.watch(session, cursor=updates[0].cursor)) == updates[1:] != []


@pytest.mark.parametrize("perch_config", [{"store.max_artifact": "1MiB"}])
def test_refusals_have_their_own_types_and_are_not_repeated(perch_daemon, client, repeats):
    artifact = client.put(bytearray(b"abc"))
    ended = client.run(shell(perch_daemon, "exit 3"))

    assert (ended.state, ended.exit_code) == (SessionState.SESSION_STATE_FAILED, 3)
    assert (
        client.read(client.put(b"")) == client.read(artifact, artifacts.ByteRange(offset=3)) == b""
    )
    with pytest.raises(errors.FailedPrecondition):
        client.cancel(ended)
    with pytest.raises(errors.NotFound):
        list(client.watch("nothing"))
    with pytest.raises(errors.NotFound):
        client.close_chat("nothing")
    with pytest.raises(errors.OutOfRange):
        client.read(artifact, artifacts.ByteRange(offset=4))
    for _ in range(10):
        with pytest.raises(errors.InvalidArgument, match="limit"):
            client.put(bytes(8 << 20))
    client.call(
        artifacts.PurgeArtifactsRequest(refs=[artifact.ref]), artifacts.PurgeArtifactsResponse
    )
    with pytest.raises(errors.Gone) as gone:
        client.read(artifact)
    assert gone.value.reason == "purged"
    assert repeats() == []


def test_misuse_is_named_before_anything_is_sent(perch_daemon, client):
    with pytest.raises(ValueError, match="key is empty"):
        client.start(agent(perch_daemon), key="")
    with pytest.raises(ValueError, match="ref is empty"):
        client.read(sessions.GetSessionResponse().session.worktree.diff)
    with pytest.raises(TypeError, match="either a session or a key"):
        client.get()
    with pytest.raises(TypeError, match="no RPC takes GetSessionRequest and returns WaitSession"):
        client.call(sessions.GetSessionRequest(), sessions.WaitSessionResponse)
    with pytest.raises(TypeError, match="WatchSession streams"):
        client.call(sessions.WatchSessionRequest(), sessions.WatchSessionResponse)


def test_every_call_is_made_for_the_clients_tenant(perch_daemon, client, connect):
    other = connect(dataclasses.replace(perch_daemon.settings, tenant="other"))
    session = other.run(agent(perch_daemon, {"say": "Mine."}, chat="talk"))
    request = sessions.GetSessionRequest(id=session.id)

    assert other.call(request, sessions.GetSessionResponse).session.tenant == "other"
    assert request.tenant == ""
    assert other.read(session.final_message) == other.read(other.put(b"Mine.")) == b"Mine."
    assert list(other.watch(session))[-1].session == session
    assert (len(list(other.list_sessions())), len(list(client.list_sessions()))) == (1, 0)
    other.close_chat("talk")


def test_closing_ends_the_calls_under_way_and_later_ones(perch_daemon, client):
    session = client.start(agent(perch_daemon, {"hang": True}))
    waiting = in_background(client.wait, session)
    wait_until(perch_daemon.launches)

    client.close()

    assert isinstance(waiting.exception(DEADLINE), errors.Closed)
    with pytest.raises(errors.Closed):
        client.get(session)


def test_cancelling_a_task_ends_its_call_alone(perch_daemon):
    client = AsyncClient()

    async def scenario():
        session = await client.start(agent(perch_daemon, {"hang": True}))
        waiting = asyncio.create_task(client.wait(session))
        await client.get(session)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        with pytest.raises(RuntimeError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, client.get(session))
        with pytest.raises(grpc.RpcError) as raw:
            await SessionServiceStub(client.channel).GetSession(
                sessions.GetSessionRequest(id="none")
            )
        assert isinstance(errors.from_rpc_error(raw.value), errors.NotFound)
        assert not has_ended(await client.get(session))
        await client.close()

    asyncio.run(scenario())


def test_the_package_has_the_daemons_version():
    version = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["version"]

    assert f"project(perch VERSION {version} " in (REPOSITORY / "CMakeLists.txt").read_text()
