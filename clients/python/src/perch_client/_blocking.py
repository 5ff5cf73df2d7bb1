"""Performs plans on a blocking channel."""

import functools
import threading
from collections.abc import Callable, Generator
from typing import Any, Concatenate, ParamSpec, Self

import grpc
from google.protobuf.message import Message

from . import _nodes
from . import _operations as operations
from ._connection import Endpoint, Settings
from ._plans import (
    Call,
    Emit,
    Open,
    Pause,
    Plan,
    Response,
    Result,
    Run,
    Scope,
    StreamPlan,
    emitting,
)
from .errors import Closed, from_rpc_error

P = ParamSpec("P")


def _returning(
    operation: Callable[Concatenate[Scope, P], Plan[Result]],
) -> Callable[Concatenate["Client", P], Result]:
    @functools.wraps(operation)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Result:
        return client._finish(operation(client._scope, *args, **kwargs))

    return method


def _yielding(
    operation: Callable[Concatenate[Scope, P], StreamPlan[Result]],
) -> Callable[Concatenate["Client", P], Generator[Result, None, None]]:
    @functools.wraps(operation)
    def method(
        client: "Client", /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[Result, None, None]:
        return client._perform(operation(client._scope, *args, **kwargs))

    return method


class Client:
    """A blocking client, which threads may share. It connects at its first call.

    `settings` default to those of the environment. A call sits out an outage of up to `patience`
    seconds.
    """

    channel: grpc.Channel
    """For the raw stubs of `perch.v1`. It has the credentials, and no retries or tenant."""

    def __init__(self, settings: Settings | None = None, *, patience: float = 30) -> None:
        self._scope = Scope.of(settings, patience)
        self._endpoint = Endpoint(self._scope.settings)
        self._closed = threading.Event()
        self.channel = self._endpoint.blocking_channel()

    start = _returning(operations.start)
    run = _returning(operations.run)
    wait = _returning(operations.wait)
    get = _returning(operations.get)
    cancel = _returning(operations.cancel)
    close_chat = _returning(operations.close_chat)
    list_sessions = _yielding(operations.list_sessions)
    watch = _yielding(operations.watch)
    read = _returning(operations.read)
    read_pieces = _yielding(operations.read_pieces)
    grep = _yielding(operations.grep)
    put = _returning(operations.put)
    nodes = _returning(_nodes.nodes)
    drain = _returning(_nodes.drain)
    resume = _returning(_nodes.resume)
    remove_node = _returning(_nodes.remove_node)

    def call(
        self, request: Message, response: type[Response], *, timeout: float | None = None
    ) -> Response:
        """Makes the unary RPC that has these types, and repeats it only if that is safe."""
        return self._finish(operations.call(self._scope, request, response, timeout=timeout))

    def close(self) -> None:
        """Ends the calls that are under way with Closed. Sessions go on."""
        self._closed.set()
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _finish(self, plan: Plan[Result]) -> Result:
        (result,) = self._perform(emitting(plan))
        return result

    def _perform(self, plan: StreamPlan[Result]) -> Generator[Result, None, None]:
        run = Run(plan)
        stream: Any = None
        try:
            while (step := run.next_step()) is not None:
                if isinstance(step, Emit):
                    yield step.item
                    continue
                try:
                    if isinstance(step, Call):
                        run.outcome = self._call(step)
                    elif isinstance(step, Open):
                        start = step.method.bind(self.channel.unary_stream)
                        stream = start(step.request, timeout=step.timeout)
                    elif isinstance(step, Pause):
                        self._closed.wait(step.seconds)
                    else:
                        run.outcome = next(stream, None)
                except grpc.RpcError as error:
                    run.outcome = from_rpc_error(error)
                except ValueError:
                    # This is how gRPC refuses a call on a closed channel.
                    if not self._closed.is_set():
                        raise
                if self._closed.is_set():
                    raise Closed("the client is closed")
        finally:
            if stream is not None:
                stream.cancel()

    def _call(self, step: Call) -> object:
        is_unary = isinstance(step.request, Message)
        send = step.method.bind(self.channel.unary_unary if is_unary else self.channel.stream_unary)
        return send(step.request, timeout=step.timeout, wait_for_ready=step.wait_for_ready)
