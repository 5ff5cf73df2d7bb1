"""What a user's type checker sees. `./dev lint` checks this file, and nothing runs it."""

from typing import assert_type

from perch.v1.daemon_service_pb2 import GetStatusRequest, GetStatusResponse
from perch.v1.daemon_service_pb2_grpc import DaemonServiceStub

from perch_client import AsyncClient, Client, Node, Session, SessionSpec


def blocking(client: Client) -> None:
    session = assert_type(client.run(SessionSpec(), key="k"), Session)
    assert_type(client.read(session.stdout), bytes)
    assert_type(next(client.watch(session)).event.message.text, str)
    assert_type(client.call(GetStatusRequest(), GetStatusResponse), GetStatusResponse)
    assert_type(DaemonServiceStub(client.channel).GetStatus(GetStatusRequest()), GetStatusResponse)
    assert_type(client.drain(client.nodes()[0]), Node)
    client.run("a prompt")  # type: ignore[arg-type]
    client.wait(session, deadline=1)  # type: ignore[call-arg]


async def asynchronous(client: AsyncClient) -> None:
    session = assert_type(await client.run(SessionSpec(), key="k"), Session)
    async for piece in client.read_pieces(session.stdout):
        assert_type(piece, bytes)
    stub = DaemonServiceStub(client.channel)
    assert_type(await stub.GetStatus(GetStatusRequest()), GetStatusResponse)
    await client.read(session)  # type: ignore[arg-type]
