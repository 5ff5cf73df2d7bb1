"""A gRPC client as an orchestrator would write it."""

import grpc
from harness import DEADLINE

# isort: split
from perch.v1 import (
    artifact_service_pb2,
    artifact_service_pb2_grpc,
    canary_service_pb2,
    canary_service_pb2_grpc,
    daemon_service_pb2_grpc,
    outcome_pb2,
    session_service_pb2_grpc,
)
from perch.v1 import session_service_pb2 as messages

State = outcome_pb2.SessionState
Reason = outcome_pb2.ExitReason


class Api:
    def __init__(self, perch):
        self.work = str(perch.work)
        self.channel = grpc.insecure_channel(
            f"unix:{perch.home}/perch.sock",
            options=[
                ("grpc.enable_http_proxy", 0),
                ("grpc.initial_reconnect_backoff_ms", 100),
                ("grpc.max_reconnect_backoff_ms", 100),
            ],
        )
        self.sessions = session_service_pb2_grpc.SessionServiceStub(self.channel)
        self.artifacts = artifact_service_pb2_grpc.ArtifactServiceStub(self.channel)
        self.canaries = canary_service_pb2_grpc.CanaryServiceStub(self.channel)
        self.daemon = daemon_service_pb2_grpc.DaemonServiceStub(self.channel)

    def request(self, key="", tenant="", environment=None, **spec):
        spec.setdefault("workspace", {"directory": self.work})
        return messages.StartSessionRequest(
            key=key, tenant=tenant, environment=environment, spec=spec
        )

    def start(self, **fields):
        return self.sessions.StartSession(self.request(**fields), timeout=DEADLINE).session

    def sh(self, command, **fields):
        return self.start(command={"argv": ["sh", "-c", command]}, **fields)

    def wait(self, session, **fields):
        request = messages.WaitSessionRequest(tenant=session.tenant, id=session.id, **fields)
        return self.sessions.WaitSession(request, timeout=DEADLINE).session

    def watch(self, session, **fields):
        request = messages.WatchSessionRequest(tenant=session.tenant, id=session.id, **fields)
        return self.sessions.WatchSession(request, timeout=DEADLINE)

    def list(self, **fields):
        return self.sessions.ListSessions(messages.ListSessionsRequest(**fields), timeout=DEADLINE)

    def record_check(self, **check):
        request = canary_service_pb2.RecordProxyCheckRequest(check=check)
        self.canaries.RecordProxyCheck(request, timeout=DEADLINE)

    def put(self, *pieces, **fields):
        first = artifact_service_pb2.PutArtifactRequest(**fields)
        rest = (artifact_service_pb2.PutArtifactRequest(data=piece) for piece in pieces)
        last = artifact_service_pb2.PutArtifactRequest(last=True)
        return self.artifacts.PutArtifact(iter([first, *rest, last]), timeout=DEADLINE).artifact

    def read(self, artifact, **fields):
        request = artifact_service_pb2.ReadArtifactRequest(ref=artifact.ref, **fields)
        pieces = self.artifacts.ReadArtifact(request, timeout=DEADLINE)
        return b"".join(piece.data for piece in pieces)


def refusal(call):
    """The status code's name and the message of a call that must fail."""
    try:
        call()
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("the call succeeded")
