"""The logic of a call, apart from its input and output.

A plan is a generator. It yields steps, and is sent each one's result or thrown its error. Client
and AsyncClient differ only in how they perform a step.
"""

import functools
import logging
import math
import random
import sys
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Never, TypeAlias, TypeVar

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from ._connection import Settings
from .errors import (
    Aborted,
    ClusterUnavailable,
    DeadlineExceeded,
    PerchError,
    RateLimited,
    Unavailable,
    Untrusted,
)

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Response = TypeVar("Response", bound=Message)

log = logging.getLogger("perch_client")

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0
_LONGEST_RATE_PAUSE = 5.0
_LOOK_PAUSE = 0.25
# A call that stood this long on a live connection made progress, though a wait hears nothing.
_HEALTHY_CALL = 1.0
# A daemon takes seconds to give up on etcd or another node, so only a longer call made progress.
_SLOWEST_REFUSAL = 60.0


@functools.cache
def _parsed(descriptor: bytes) -> FileDescriptorProto:
    return FileDescriptorProto.FromString(descriptor)


@dataclass(frozen=True)
class Method(Generic[Response]):
    path: str
    response: type[Response]
    streams: bool = False

    @classmethod
    def taking(cls, request: Message, response: type[Response]) -> "Method[Response]":
        """The one RPC that has these types. No two RPCs of perch.v1 share a request's type."""
        types = (f".{request.DESCRIPTOR.full_name}", f".{response.DESCRIPTOR.full_name}")
        file = _parsed(request.DESCRIPTOR.file.serialized_pb)
        for service in file.service:
            for method in service.method:
                if (method.input_type, method.output_type) == types:
                    path = f"/{file.package}.{service.name}/{method.name}"
                    return cls(path, response, method.client_streaming or method.server_streaming)
        raise TypeError(f"no RPC takes {type(request).__name__} and returns {response.__name__}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def bind(self, factory: Callable[..., Any]) -> Any:  # noqa: ANN401
        """Takes a channel's `unary_unary` or one of its like, and returns the callable."""
        return factory(self.path, lambda r: r.SerializeToString(), self.response.FromString)


@dataclass(frozen=True)
class Call:
    """Gives the response. An iterator of requests is streamed."""

    method: Method[Any]
    request: Message | Iterator[Message]
    timeout: float | None
    wait_for_ready: bool = False


@dataclass(frozen=True)
class Open:
    """Starts a stream of responses, in place of the plan's previous one."""

    method: Method[Any]
    request: Message
    timeout: float | None


class Receive:
    """Gives the open stream's next response, or None at its end."""


@dataclass(frozen=True)
class Pause:
    seconds: float


@dataclass(frozen=True)
class Emit(Generic[Item]):
    """Hands an item to the user."""

    item: Item


Action: TypeAlias = Call | Open | Receive | Pause
Plan: TypeAlias = Generator[Action | Emit[Never], Any, Result]
StreamPlan: TypeAlias = Generator[Action | Emit[Item], Any, None]

_HEALTH = Method("/grpc.health.v1.Health/Check", Empty)


@dataclass(frozen=True)
class Scope:
    """What every call of one client shares."""

    settings: Settings
    patience: float

    @classmethod
    def of(cls, settings: Settings | None, patience: float) -> "Scope":
        if not patience >= 0:
            raise ValueError(f"patience is {patience}, and must be zero or more seconds")
        return cls(settings or Settings.from_environment(), patience)


class Attempts:
    """Decides, for one operation, whether and when a call that failed is made again."""

    def __init__(self, scope: Scope, timeout: float | None) -> None:
        if timeout is not None and math.isnan(timeout):
            raise ValueError("timeout is not a number")
        self._scope = scope
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._pause = _FIRST_PAUSE
        self._outage_start: float | None = None
        self._reconnected_at: float | None = None
        self.maybe_repeated = False
        """An earlier attempt may have taken effect."""

    def remaining(self) -> float | None:
        """The timeout for the next attempt."""
        if self._deadline is None:
            return None
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise self._late()
        # gRPC takes a deadline that overflows its clock for one in the past.
        return seconds if seconds < 1 << 30 else None

    def pause(self) -> Pause:
        """Between two looks at something that takes its time."""
        return Pause(min(_LOOK_PAUSE, self._time_left()))

    def note_progress(self) -> None:
        self._pause = _FIRST_PAUSE
        self._outage_start = self._reconnected_at = None

    def recover(self, error: PerchError, *, repeatable: bool = True) -> Plan[None]:
        """Returns when it is time for the next attempt, and raises if there is to be none."""
        if isinstance(error, RateLimited):
            # The daemon is there and has done nothing, so any call may be repeated.
            self._outage_start = self._reconnected_at = None
            pause = self._next_pause(_LONGEST_RATE_PAUSE)
            if pause >= self._time_left():
                raise error
            log.info("repeating a call after the rate limit")
            yield Pause(pause)
        elif isinstance(error, Unavailable | Aborted) and repeatable:
            self.maybe_repeated = True
            yield from self._sit_out(error)
        elif isinstance(error, DeadlineExceeded) and error.reason is None:
            raise self._late() from error
        elif isinstance(error, Untrusted):
            raise Untrusted(
                f"cannot trust {self._scope.settings.address}: set PERCH_CA_FILE to the output of "
                f"`perch token authority`, and use a name that its certificate has ({error})"
            ) from error
        else:
            raise error

    def _sit_out(self, error: PerchError) -> Plan[None]:
        now = time.monotonic()
        healthy = _SLOWEST_REFUSAL if isinstance(error, ClusterUnavailable) else _HEALTHY_CALL
        if self._reconnected_at is not None and now - self._reconnected_at > healthy:
            self.note_progress()
        if self._outage_start is None:
            self._outage_start = now
        patience_left = self._outage_start + self._scope.patience - now
        if patience_left <= 0:
            raise self._explained(error)

        log.info("repeating a call after %s: %s", error.code.name, error)
        yield Pause(min(self._next_pause(_LONGEST_PAUSE), patience_left, self._time_left()))
        # The attempts themselves fail fast, since gRPC says why it cannot connect only to those.
        # This waits for the connection, and any answer will do.
        timeout = min(_LONGEST_PAUSE, patience_left, self._time_left())
        self._reconnected_at = None
        try:
            yield Call(_HEALTH, Empty(), timeout, wait_for_ready=True)
            self._reconnected_at = time.monotonic()
        except (Unavailable, DeadlineExceeded):
            pass
        except PerchError:
            self._reconnected_at = time.monotonic()
        if self._time_left() == 0:
            raise self._late(f": {self._explained(error)}") from error

    def _explained(self, error: PerchError) -> PerchError:
        if error.reason is not None:
            return error
        address = self._scope.settings.address
        hint = "; `perch status` starts one" if address.startswith("unix:") else ""
        explained = Unavailable(f"no daemon answers at {address} ({error}){hint}")
        explained.__cause__ = error
        return explained

    def _late(self, cause: str = "") -> DeadlineExceeded:
        return DeadlineExceeded(f"the timeout of {self._timeout} s has passed{cause}")

    def _time_left(self) -> float:
        if self._deadline is None:
            return sys.float_info.max
        return max(self._deadline - time.monotonic(), 0)

    def _next_pause(self, longest: float) -> float:
        pause = min(self._pause, longest)
        self._pause = 2 * pause
        # Spread out, so that the calls of a fan-out do not come back together.
        return random.SystemRandom().uniform(pause / 2, pause)


def unary(
    attempts: Attempts, request: Message, response: type[Response], *, repeatable: bool = True
) -> Plan[Response]:
    method = Method.taking(request, response)
    while True:
        timeout = attempts.remaining()
        try:
            answer: Response = yield Call(method, request, timeout)
        except PerchError as error:
            yield from attempts.recover(error, repeatable=repeatable)
        else:
            attempts.note_progress()
            if nodes := getattr(answer, "unanswered_nodes", None):
                log.warning(
                    "%s left out nodes that did not answer: %s", method.name, ", ".join(nodes)
                )
            return answer


def resumable(
    attempts: Attempts,
    request: Message,
    response: type[Response],
    advance: Callable[[Response], tuple[list[Item], bool]],
) -> StreamPlan[Item]:
    """`advance` moves `request` past a response. It gives the new items, and whether to end."""
    method = Method.taking(request, response)
    while True:
        timeout = attempts.remaining()
        try:
            yield Open(method, request, timeout)
            while (message := (yield Receive())) is not None:
                items, finished = advance(message)
                if items:
                    attempts.note_progress()
                for item in items:
                    yield Emit(item)
                if finished:
                    break
            return
        except PerchError as error:
            yield from attempts.recover(error)


class Run(Generic[Item]):
    """A plan under way. Its driver reports each action's outcome before it asks for the next."""

    def __init__(self, plan: StreamPlan[Item]) -> None:
        self._plan = plan
        self.outcome: object = None

    def next_step(self) -> Action | Emit[Item] | None:
        """None at the plan's end."""
        outcome, self.outcome = self.outcome, None
        try:
            if isinstance(outcome, PerchError):
                return self._plan.throw(outcome)
            return self._plan.send(outcome)
        except StopIteration:
            return None


def emitting(plan: Plan[Result]) -> StreamPlan[Result]:
    """Emits the plan's result as its only item."""
    yield Emit((yield from plan))


def collected(plan: StreamPlan[Result]) -> Plan[list[Result]]:
    """Returns the plan's items together."""
    items = []
    run = Run(plan)
    while (step := run.next_step()) is not None:
        if isinstance(step, Emit):
            items.append(step.item)
            continue
        try:
            run.outcome = yield step
        except PerchError as error:
            run.outcome = error
    return items
