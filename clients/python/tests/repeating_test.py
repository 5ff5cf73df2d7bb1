"""Which calls are repeated, against a server whose answers are scripted."""

import importlib
import pkgutil
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import perch.v1
import pytest
from perch.v1 import cluster_service_pb2 as cluster
from perch.v1 import daemon_service_pb2 as daemon
from perch.v1 import session_service_pb2 as sessions
from perch.v1.cluster_service_pb2_grpc import add_ClusterServiceServicer_to_server
from perch.v1.daemon_service_pb2_grpc import add_DaemonServiceServicer_to_server
from perch.v1.session_service_pb2_grpc import add_SessionServiceServicer_to_server

from perch_client import SessionSpec, Settings, _operations, _plans, errors

Code = grpc.StatusCode
LOST = (Code.UNAVAILABLE, "Socket closed", None)
RATE_LIMIT = (Code.RESOURCE_EXHAUSTED, "rate limit of 5 calls a second", "other")
NO_QUORUM = (Code.UNAVAILABLE, "etcd has no quorum", "no-quorum")
UNREACHABLE = (Code.UNAVAILABLE, "node b does not answer", "unreachable")


class Scripted:
    """Gives each call the next answer: a response, a refusal, or a function that returns one."""

    def __init__(self, address):
        self.settings = Settings(address)
        self.answers = []
        self.requests = []

    def __getattr__(self, name):
        return self.answer

    def answer(self, request, context):
        self.requests.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer() if callable(answer) else answer
        if isinstance(answer, tuple):
            code, message, reason = answer
            context.set_trailing_metadata([("perch-error", reason)] if reason else [])
            context.abort(code, message)
        return answer


@pytest.fixture
def server(tmp_path_factory):
    scripted = Scripted(f"unix:{tmp_path_factory.mktemp('s')}/s")
    with ThreadPoolExecutor(2) as threads:
        server = grpc.server(threads)
        add_SessionServiceServicer_to_server(scripted, server)
        add_DaemonServiceServicer_to_server(scripted, server)
        add_ClusterServiceServicer_to_server(scripted, server)
        server.add_insecure_port(scripted.settings.address)
        server.start()
        yield scripted
        server.stop(None).wait()


def test_a_start_keeps_its_key_through_every_kind_of_passing_fault(server, connect, caplog):
    broken_frame = (Code.INTERNAL, "RST_STREAM", None)
    store_failed = (Code.UNAVAILABLE, "the store failed", "other")
    done = sessions.StartSessionResponse(session={"id": "s"}, warnings=["mind the gap"])
    server.answers = [LOST, broken_frame, store_failed, RATE_LIMIT, NO_QUORUM, UNREACHABLE, done]

    assert connect(server.settings).start(SessionSpec()).id == "s"

    keys = [request.key for request in server.requests]
    assert keys[0] and keys == [keys[0]] * 7
    assert "session s: mind the gap" in caplog.messages


def test_a_raw_request_gets_the_key_that_makes_it_safe(server, connect):
    server.answers = [LOST, sessions.StartSessionResponse()]

    connect(server.settings).call(sessions.StartSessionRequest(), sessions.StartSessionResponse)

    assert server.requests[0].key == server.requests[1].key != ""


def test_the_daemons_own_errors_and_a_full_queue_are_final(server, connect):
    client = connect(server.settings)
    for code in (Code.INTERNAL, Code.RESOURCE_EXHAUSTED, Code.DATA_LOSS):
        server.answers = [(code, "no", "other"), sessions.StartSessionResponse()]
        with pytest.raises(errors.PerchError, match="^no$") as refusal:
            client.start(SessionSpec())
        assert refusal.value.code == code


def test_an_unsafe_call_is_repeated_after_the_rate_limit_alone(server, connect):
    server.answers = [RATE_LIMIT, LOST, daemon.ShutdownResponse()]

    with pytest.raises(errors.Unavailable):
        connect(server.settings).call(daemon.ShutdownRequest(), daemon.ShutdownResponse)

    assert len(server.requests) == 2


def test_the_rate_limit_is_sat_out_with_pauses_until_the_timeout(server, connect):
    server.answers = [RATE_LIMIT]

    with pytest.raises((errors.RateLimited, errors.DeadlineExceeded)):
        connect(server.settings, patience=0).get("s", timeout=0.2)

    assert len(server.requests) <= 5


def test_a_chat_that_a_lost_attempt_closed_is_no_error(server, connect):
    server.answers = [LOST, (Code.NOT_FOUND, "no such chat", "other")]

    assert connect(server.settings).close_chat("talk") is None
    assert len(server.requests) == 2


def test_patience_starts_anew_once_a_wait_has_stood(server, connect, monkeypatch):
    monkeypatch.setattr(_plans, "_HEALTHY_CALL", 0.1)

    def stand_and_break():
        time.sleep(0.4)
        return LOST

    server.answers = [LOST, stand_and_break, sessions.WaitSessionResponse(session={"id": "s"})]

    assert connect(server.settings, patience=0.35).wait("s").id == "s"


def test_a_list_goes_on_past_an_empty_page_and_a_lost_one(server, connect):
    page = sessions.ListSessionsResponse
    server.answers = [
        page(sessions=[{"id": "a"}], next_page_token="2"),
        page(next_page_token="3"),
        LOST,
        page(sessions=[{"id": "b"}]),
    ]

    assert [session.id for session in connect(server.settings).list_sessions()] == ["a", "b"]
    assert [request.page_token for request in server.requests] == ["", "2", "3", "3"]


def test_a_clusters_slow_refusals_use_up_patience_and_blame_no_daemon(server, connect, monkeypatch):
    monkeypatch.setattr(_plans, "_HEALTHY_CALL", 0)
    server.answers = [NO_QUORUM] * 30 + [sessions.StartSessionResponse()]

    with pytest.raises(errors.ClusterUnavailable, match="^etcd has no quorum$") as refusal:
        connect(server.settings, patience=0.1).start(SessionSpec(), key="k")

    assert (refusal.value.reason, refusal.value.key) == ("no-quorum", "k")


def test_a_list_warns_of_the_nodes_that_it_lacks(server, connect, caplog):
    server.answers = [sessions.ListSessionsResponse(unanswered_nodes=["b", "c"])]

    assert list(connect(server.settings).list_sessions()) == []
    assert "ListSessions left out nodes that did not answer: b, c" in caplog.messages


def listed(**node):
    return cluster.ListNodesResponse(nodes=[{"id": "other"}, {"id": "i", **node}])


@pytest.fixture
def draining(server, monkeypatch):
    monkeypatch.setattr(_plans, "_LOOK_PAUSE", 0)
    server.answers = [cluster.DrainNodeResponse(node={"id": "i", "name": "b", "running": 1})]
    return server


def test_a_drain_waits_for_sessions_an_answer_and_the_archive(draining, connect):
    waits = [listed(queued=1), listed(state="NODE_STATE_UNREACHABLE"), listed(unarchived=1)]
    draining.answers += [*waits, listed(name="empty")]

    assert connect(draining.settings).drain("b", until_restart=True).name == "empty"
    assert draining.requests[0].mode == cluster.DRAIN_MODE_UNTIL_RESTART


@pytest.mark.parametrize(
    ("node", "error"),
    [
        ({"drain": "DRAIN_MODE_OFF"}, errors.Aborted),
        ({"state": "NODE_STATE_REMOVED"}, errors.Aborted),
        ({"running": 1}, errors.DeadlineExceeded),
    ],
)
def test_a_drain_that_does_not_finish_raises(draining, connect, node, error):
    draining.answers.append(listed(**node))

    with pytest.raises(error):
        connect(draining.settings).drain("b", timeout=None if error is errors.Aborted else 0.1)


def test_the_tables_of_safe_calls_name_rpcs_and_fields_that_exist():
    requests = {
        method.name: method.input_type.fields_by_name
        for module in pkgutil.iter_modules(perch.v1.__path__, "perch.v1.")
        if module.name.endswith("_pb2")
        for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
        for method in service.methods
    }

    assert requests.keys() >= _operations._REPEATABLE
    assert all(field in requests[rpc] for rpc, field in _operations._MADE_REPEATABLE_BY.items())
