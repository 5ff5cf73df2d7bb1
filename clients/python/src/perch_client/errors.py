"""What the client raises. A session that fails is a result, not an error."""

from typing import Any

import grpc


class PerchError(Exception):
    """The base of every error here, and itself the error for a status with no class of its own."""

    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN
    reason: str | None = None
    """The trailer `perch-error`. None if the daemon itself did not return the error."""
    key: str | None = None
    """From `start` or `run`: the key under which the session may exist."""


class BadSettings(PerchError, ValueError):
    """An address, token or file of the settings cannot be used."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class InvalidArgument(PerchError):
    """The request is malformed or over a limit."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class FailedPrecondition(PerchError):
    """The directory, the chat, the queue's mode or the session's state does not allow it."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class AlreadyExists(PerchError):
    """The key was used with another spec, or the request id with other content."""

    code = grpc.StatusCode.ALREADY_EXISTS


class Aborted(PerchError):
    """A put with this request id is under way, or something ended a drain."""

    code = grpc.StatusCode.ABORTED


class NotFound(PerchError):
    """The tenant has no such session, chat or ref."""

    code = grpc.StatusCode.NOT_FOUND


class Gone(NotFound):
    """The ref existed, and its bytes are gone. `reason` is "expired" or "purged"."""


class OutOfRange(PerchError):
    """The range starts past the artifact's end."""

    code = grpc.StatusCode.OUT_OF_RANGE


class ResourceExhausted(PerchError):
    """The queue, the quota or the disk is full, or the request is too large."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class RateLimited(ResourceExhausted):
    """The rate limit refused the call until its timeout was used up."""


class Unauthenticated(PerchError):
    """The token or certificate is missing, unknown, expired or revoked."""

    code = grpc.StatusCode.UNAUTHENTICATED


class PermissionDenied(PerchError):
    """The caller's role or its tenant's policy does not allow it."""

    code = grpc.StatusCode.PERMISSION_DENIED


class Unavailable(PerchError):
    """The daemon cannot be reached, or its store failed. The call may have taken effect."""

    code = grpc.StatusCode.UNAVAILABLE


class ClusterUnavailable(Unavailable):
    """The daemon answers, and etcd ("no-quorum" as `reason`) or a node ("unreachable") does not."""


class Untrusted(PerchError):
    """The server's certificate has an unknown authority or another name. Nothing was sent."""

    code = grpc.StatusCode.UNAVAILABLE


class DeadlineExceeded(PerchError, TimeoutError):
    """The call's `timeout` has passed. It may have taken effect, and a session goes on."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class DataLoss(PerchError):
    """Stored bytes are damaged."""

    code = grpc.StatusCode.DATA_LOSS


class Unimplemented(PerchError):
    """The daemon is older than this call."""

    code = grpc.StatusCode.UNIMPLEMENTED


class Closed(PerchError):
    """The client was closed, before the call or during it."""

    code = grpc.StatusCode.CANCELLED


_BY_CODE: dict[grpc.StatusCode, type[PerchError]] = {
    kind.code: kind
    for kind in (
        Aborted,
        AlreadyExists,
        DataLoss,
        DeadlineExceeded,
        FailedPrecondition,
        InvalidArgument,
        NotFound,
        OutOfRange,
        PermissionDenied,
        ResourceExhausted,
        Unauthenticated,
        Unavailable,
        Unimplemented,
    )
} | {grpc.StatusCode.CANCELLED: Unavailable}

# gRPC reports a connection that breaks inside a frame as one of these.
_BROKEN_FRAME = (grpc.StatusCode.UNKNOWN, grpc.StatusCode.INTERNAL)
# gRPC tells a failed verification from an outage only in words, which vary with its version.
_UNTRUSTED = ("certificate verify failed", "not in peer certificate", "hostname verification")


def from_rpc_error(error: grpc.RpcError) -> PerchError:
    """The typed form of what a raw stub raised, blocking or asyncio."""
    call: Any = error
    code, message = call.code(), call.details() or ""
    reason = next((v for k, v in call.trailing_metadata() or () if k == "perch-error"), None)

    words = message.lower().replace("_", " ")
    kind = _BY_CODE.get(code, PerchError)
    if reason is None and code in _BROKEN_FRAME:
        kind = Unavailable
    elif reason is None and kind is Unavailable and any(w in words for w in _UNTRUSTED):
        kind = Untrusted
    elif kind is Unavailable and reason in ("no-quorum", "unreachable"):
        kind = ClusterUnavailable
    elif kind is NotFound and reason in ("expired", "purged"):
        kind = Gone
    elif kind is ResourceExhausted and message.startswith("rate limit"):
        kind = RateLimited
    elif kind is Unimplemented and not message:
        message = "the daemon is too old for this call"

    typed = kind(message or code.name)
    typed.code, typed.reason, typed.__cause__ = code, reason, error
    return typed
