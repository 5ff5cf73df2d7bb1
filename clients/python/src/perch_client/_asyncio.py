"""Performs plans on an asyncio channel."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self

import grpc
import grpc.aio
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
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, Result]]:
    @functools.wraps(operation)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Result:
        return await client._finish(operation(client._scope, *args, **kwargs))

    return method


def _yielding(
    operation: Callable[Concatenate[Scope, P], StreamPlan[Result]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[Result, None]]:
    @functools.wraps(operation)
    def method(
        client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[Result, None]:
        return client._perform(operation(client._scope, *args, **kwargs))

    return method


class AsyncClient:
    """Client, for asyncio. It belongs to the event loop of its first call.

    Cancelling a task ends its call, and leaves the session running.
    """

    def __init__(self, settings: Settings | None = None, *, patience: float = 30) -> None:
        self._scope = Scope.of(settings, patience)
        self._endpoint = Endpoint(self._scope.settings)
        self._connection: tuple[grpc.aio.Channel, asyncio.AbstractEventLoop] | None = None
        self._uploads: grpc.Channel | None = None
        self._closed = False

    @property
    def channel(self) -> grpc.aio.Channel:
        """For the raw stubs of `perch.v1`. It has the credentials, and no retries or tenant."""
        self._check_open()
        if self._connection is None:
            loop = asyncio.get_running_loop()
            self._connection = self._endpoint.asyncio_channel(), loop
        channel, loop = self._connection
        if loop is not asyncio.get_running_loop():
            raise RuntimeError("this AsyncClient belongs to another event loop; make one for each")
        return channel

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

    async def call(
        self, request: Message, response: type[Response], *, timeout: float | None = None
    ) -> Response:
        """Makes the unary RPC that has these types, and repeats it only if that is safe."""
        return await self._finish(operations.call(self._scope, request, response, timeout=timeout))

    async def close(self) -> None:
        """Ends the calls that are under way with Closed. Sessions go on."""
        self._closed = True
        if self._uploads is not None:
            await asyncio.to_thread(self._uploads.close)
        if self._connection is not None:
            await self._connection[0].close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise Closed("the client is closed")

    async def _finish(self, plan: Plan[Result]) -> Result:
        (result,) = [item async for item in self._perform(emitting(plan))]
        return result

    async def _perform(self, plan: StreamPlan[Result]) -> AsyncGenerator[Result, None]:
        run = Run(plan)
        stream: Any = None
        try:
            while (step := run.next_step()) is not None:
                if isinstance(step, Emit):
                    yield step.item
                    continue
                try:
                    if isinstance(step, Call):
                        run.outcome = await self._call(step)
                    elif isinstance(step, Open):
                        start = step.method.bind(self.channel.unary_stream)
                        stream = start(step.request, timeout=step.timeout)
                    elif isinstance(step, Pause):
                        await asyncio.sleep(step.seconds)
                    else:
                        message = await stream.read()
                        run.outcome = message if isinstance(message, Message) else None
                except grpc.RpcError as error:
                    run.outcome = from_rpc_error(error)
                except asyncio.CancelledError:
                    # gRPC also raises this in the calls of a channel that is closed.
                    task = asyncio.current_task()
                    if not self._closed or (task is not None and task.cancelling()):
                        raise
                self._check_open()
        finally:
            if stream is not None:
                stream.cancel()

    async def _call(self, step: Call) -> object:
        if not isinstance(step.request, Message):
            return await self._upload(step)
        send = step.method.bind(self.channel.unary_unary)
        return await send(step.request, timeout=step.timeout, wait_for_ready=step.wait_for_ready)

    async def _upload(self, step: Call) -> object:
        # If a refusal arrives while grpc.aio is writing, it reports INTERNAL in its place, as for a
        # lost connection. A blocking channel's future keeps the status.
        self._check_open()
        self._uploads = self._uploads or self._endpoint.blocking_channel()
        send = step.method.bind(self._uploads.stream_unary)
        call = send.future(step.request, timeout=step.timeout)
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()
        call.add_done_callback(lambda _: ended.set_result(None))
        try:
            await asyncio.wrap_future(ended)
        finally:
            call.cancel()
        return call.result()
