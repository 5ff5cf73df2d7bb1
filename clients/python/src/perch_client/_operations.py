"""The methods of both clients, as plans.

Every `timeout` is in seconds, and covers the whole method with its retries. None is no limit.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import TypeVar

from google.protobuf.message import Message
from perch.v1 import artifact_service_pb2 as artifacts
from perch.v1 import session_service_pb2 as sessions
from perch.v1.artifact_pb2 import CONTENT_KIND_UNSPECIFIED, ArtifactRef, ContentKind
from perch.v1.outcome_pb2 import SessionState
from perch.v1.session_pb2 import Session
from perch.v1.spec_pb2 import SessionSpec

from ._keys import random_key
from ._plans import (
    Attempts,
    Call,
    Emit,
    Method,
    Plan,
    Response,
    Scope,
    StreamPlan,
    collected,
    log,
    resumable,
    unary,
)
from .errors import NotFound, PerchError

Request = TypeVar("Request", bound=Message)

_PIECE_BYTES = 1 << 20
_TERMINAL_STATES = {
    SessionState.SESSION_STATE_SUCCEEDED,
    SessionState.SESSION_STATE_FAILED,
    SessionState.SESSION_STATE_CANCELLED,
    SessionState.SESSION_STATE_BLOCKED,
    SessionState.SESSION_STATE_LOST,
}

# These are safe to repeat if the named field is set, so `call` sets it.
_MADE_REPEATABLE_BY = {"StartSession": "key", "StartCanary": "key", "ChangeChatStyle": "request_id"}
# These are safe to repeat as they are, and so is every Get and List. Any other RPC is sent once.
_REPEATABLE = {
    "CancelSession",
    "CreateDashboardLink",
    "DrainNode",
    "HaltArm",
    "PinArtifact",
    "PreviewStyle",
    "ProjectArtifact",
    "PurgeArtifacts",
    "RecordProxyCheck",
    "RemoveNode",
    "SetCanaryWeights",
    "SetQueueMode",
    "StopCanary",
    "WaitSession",
}


def has_ended(session: Session) -> bool:
    """Whether the session is in a terminal state. UNREACHABLE is none: it may be running."""
    return session.state in _TERMINAL_STATES


def _id_of(session: Session | str) -> str:
    return session if isinstance(session, str) else session.id


def _ref_of(artifact: ArtifactRef | str) -> str:
    ref = artifact if isinstance(artifact, str) else artifact.ref
    if not ref:
        raise ValueError("the ref is empty, as it is where a session has no such artifact")
    return ref


def _own_copy(scope: Scope, request: Request) -> Request:
    own = copy.deepcopy(request)
    if getattr(own, "tenant", None) == "":
        setattr(own, "tenant", scope.settings.tenant)  # noqa: B010
    return own


def call(
    scope: Scope, request: Message, response: type[Response], *, timeout: float | None = None
) -> Plan[Response]:
    """Makes the unary RPC that has these types, and repeats it only if that is safe."""
    method = Method.taking(request, response)
    name = method.name
    if method.streams:
        raise TypeError(f"{name} streams; use the client's method for it, or a raw stub")
    request = _own_copy(scope, request)
    if (field := _MADE_REPEATABLE_BY.get(name)) and not getattr(request, field):
        setattr(request, field, random_key())
    repeatable = bool(field) or name in _REPEATABLE or name.startswith(("Get", "List"))
    return unary(Attempts(scope, timeout), request, response, repeatable=repeatable)


def _start(
    scope: Scope,
    attempts: Attempts,
    spec: SessionSpec,
    key: str | None,
    environment: Mapping[str, str] | sessions.Environment | None,
) -> Plan[Session]:
    if key == "":
        raise ValueError("the key is empty; pass None for a random one")
    if isinstance(environment, Mapping):
        environment = sessions.Environment(variables=environment)
    request = sessions.StartSessionRequest(
        tenant=scope.settings.tenant, key=key or random_key(), spec=spec, environment=environment
    )
    try:
        response = yield from unary(attempts, request, sessions.StartSessionResponse)
    except PerchError as error:
        error.key = request.key
        raise
    for warning in response.warnings:
        log.warning("session %s: %s", response.session.id, warning)
    return response.session


def _wait(scope: Scope, attempts: Attempts, session_id: str) -> Plan[Session]:
    request = sessions.WaitSessionRequest(tenant=scope.settings.tenant, id=session_id)
    return (yield from unary(attempts, request, sessions.WaitSessionResponse)).session


def start(
    scope: Scope,
    spec: SessionSpec,
    *,
    key: str | None = None,
    environment: Mapping[str, str] | sessions.Environment | None = None,
    timeout: float | None = None,
) -> Plan[Session]:
    """Queues a session, or returns the one that `key` already names.

    Without a key it makes a random one, which covers this call's retries and not a restart of your
    program.
    """
    return _start(scope, Attempts(scope, timeout), spec, key, environment)


def run(
    scope: Scope,
    spec: SessionSpec,
    *,
    key: str | None = None,
    environment: Mapping[str, str] | sessions.Environment | None = None,
    timeout: float | None = None,
) -> Plan[Session]:
    """Starts a session and waits for its end, whatever its outcome."""
    attempts = Attempts(scope, timeout)
    session = yield from _start(scope, attempts, spec, key, environment)
    try:
        return (yield from _wait(scope, attempts, session.id))
    except PerchError as error:
        error.key = session.key
        raise


def wait(scope: Scope, session: Session | str, *, timeout: float | None = None) -> Plan[Session]:
    """Returns the session once it has ended. It goes on if the timeout passes."""
    return _wait(scope, Attempts(scope, timeout), _id_of(session))


def get(
    scope: Scope,
    session: Session | str | None = None,
    *,
    key: str | None = None,
    timeout: float | None = None,
) -> Plan[Session]:
    """Returns a session as it is now, by its id or by its key."""
    if session is not None and key is None:
        request = sessions.GetSessionRequest(id=_id_of(session))
    elif session is None and key is not None:
        request = sessions.GetSessionRequest(key=key)
    else:
        raise TypeError("get takes either a session or a key")
    return (yield from call(scope, request, sessions.GetSessionResponse, timeout=timeout)).session


def cancel(scope: Scope, session: Session | str, *, timeout: float | None = None) -> Plan[Session]:
    """Asks a session to stop, and returns at once. FailedPrecondition: it ended in another way."""
    request = sessions.CancelSessionRequest(id=_id_of(session))
    response = yield from call(scope, request, sessions.CancelSessionResponse, timeout=timeout)
    return response.session


def close_chat(scope: Scope, name: str, *, timeout: float | None = None) -> Plan[None]:
    """Closes a chat, so that its name starts a new conversation."""
    attempts = Attempts(scope, timeout)
    request = sessions.CloseChatRequest(tenant=scope.settings.tenant, name=name)
    try:
        yield from unary(attempts, request, sessions.CloseChatResponse)
    except NotFound:
        if not attempts.maybe_repeated:
            raise


def list_sessions(
    scope: Scope, matching: sessions.SessionFilter | None = None, *, timeout: float | None = None
) -> StreamPlan[Session]:
    """Yields the sessions of every page, newest first, without projections and changed files."""
    attempts = Attempts(scope, timeout)
    request = sessions.ListSessionsRequest(tenant=scope.settings.tenant, filter=matching)
    while True:
        page = yield from unary(attempts, request, sessions.ListSessionsResponse)
        for session in page.sessions:
            yield Emit(session)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def watch(
    scope: Scope,
    session: Session | str,
    *,
    cursor: str = "",
    raw: bool = False,
    follow: bool = True,
    timeout: float | None = None,
) -> StreamPlan[sessions.WatchSessionResponse]:
    """Yields each event and change of state once, in order, until the session has ended.

    To go on in another process, pass the `cursor` of the last update that you handled.
    """
    request = sessions.WatchSessionRequest(
        tenant=scope.settings.tenant,
        id=_id_of(session),
        cursor=cursor,
        raw=raw,
        no_follow=not follow,
    )

    def advance(
        update: sessions.WatchSessionResponse,
    ) -> tuple[list[sessions.WatchSessionResponse], bool]:
        request.cursor = update.cursor or request.cursor
        # A prefix may no longer be unique when the call is repeated.
        request.id = update.session.id or request.id
        return [update], has_ended(update.session)

    return resumable(Attempts(scope, timeout), request, sessions.WatchSessionResponse, advance)


def read_pieces(
    scope: Scope,
    artifact: ArtifactRef | str,
    part: artifacts.ByteRange | artifacts.LineRange | None = None,
    *,
    timeout: float | None = None,
) -> StreamPlan[bytes]:
    """Yields an artifact, or a part of it, in pieces of at most 1 MiB. Each byte comes once."""
    request = artifacts.ReadArtifactRequest(tenant=scope.settings.tenant, ref=_ref_of(artifact))
    if isinstance(part, artifacts.LineRange):
        request.lines.CopyFrom(part)
    elif part is not None:
        request.bytes.CopyFrom(part)

    def advance(piece: artifacts.ReadArtifactResponse) -> tuple[list[bytes], bool]:
        request.bytes.offset = piece.offset + len(piece.data)
        request.bytes.length = piece.end_offset - request.bytes.offset
        return [piece.data] if piece.data else [], request.bytes.length == 0

    return resumable(Attempts(scope, timeout), request, artifacts.ReadArtifactResponse, advance)


def read(
    scope: Scope,
    artifact: ArtifactRef | str,
    part: artifacts.ByteRange | artifacts.LineRange | None = None,
    *,
    timeout: float | None = None,
) -> Plan[bytes]:
    """Returns an artifact, or a part of it, byte for byte."""
    return b"".join((yield from collected(read_pieces(scope, artifact, part, timeout=timeout))))


def grep(
    scope: Scope, request: artifacts.GrepArtifactRequest, *, timeout: float | None = None
) -> StreamPlan[artifacts.GrepLine]:
    """Yields the lines that match, with their context. Each line comes once."""
    last_number = 0

    # A search that is repeated starts over, and finds the same lines.
    def advance(batch: artifacts.GrepArtifactResponse) -> tuple[list[artifacts.GrepLine], bool]:
        nonlocal last_number
        fresh = [line for line in batch.lines if line.number > last_number]
        last_number = fresh[-1].number if fresh else last_number
        return fresh, False

    own = _own_copy(scope, request)
    return resumable(Attempts(scope, timeout), own, artifacts.GrepArtifactResponse, advance)


def put(
    scope: Scope,
    content: bytes | bytearray | memoryview,
    *,
    kind: ContentKind.ValueType = CONTENT_KIND_UNSPECIFIED,
    owner: str = "",
    pinned: bool = False,
    request_id: str | None = None,
    timeout: float | None = None,
) -> Plan[ArtifactRef]:
    """Stores bytes durably, once. For a large file, pass a memoryview of its mmap."""
    view = memoryview(content).cast("B")
    header = artifacts.PutArtifactRequest(
        tenant=scope.settings.tenant,
        kind=kind,
        owner=owner,
        pinned=pinned,
        size=len(view),
        request_id=request_id or random_key(),
    )

    def pieces() -> Iterator[artifacts.PutArtifactRequest]:
        yield header
        for offset in range(0, len(view), _PIECE_BYTES):
            yield artifacts.PutArtifactRequest(data=bytes(view[offset : offset + _PIECE_BYTES]))
        yield artifacts.PutArtifactRequest(last=True)

    attempts = Attempts(scope, timeout)
    method = Method.taking(header, artifacts.PutArtifactResponse)
    while True:
        step = Call(method, pieces(), attempts.remaining())
        try:
            response: artifacts.PutArtifactResponse = yield step
            return response.artifact.content
        except PerchError as error:
            yield from attempts.recover(error)
