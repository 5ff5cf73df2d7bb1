import asyncio
import functools
import logging
import threading

import pytest
from support import SANITIZER_VARIABLES, LoopClient

from perch_client import Client


@pytest.fixture
def perch_variables():
    return SANITIZER_VARIABLES


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, loop):
    """Makes clients of one flavour, and closes them."""
    make = Client if request.param == "blocking" else functools.partial(LoopClient, loop)
    clients = []

    def connect(*arguments, **options):
        clients.append(make(*arguments, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def client(perch_daemon, connect):
    return connect()


@pytest.fixture
def repeats(caplog):
    """Returns what the clients have logged about repeating a call."""
    caplog.set_level(logging.INFO, "perch_client")
    return lambda: [message for message in caplog.messages if message.startswith("repeating")]
