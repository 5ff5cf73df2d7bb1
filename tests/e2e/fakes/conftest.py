import contextlib

import pytest
from drivers import FakeAgent, FakeProvider, FakeProxy


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def fake_agent(tmp_path, cleanup):
    return FakeAgent(tmp_path, cleanup)


@pytest.fixture
def fake_provider(tmp_path, cleanup):
    return FakeProvider(tmp_path, cleanup)


@pytest.fixture
def fake_proxy(tmp_path, cleanup):
    return FakeProxy(tmp_path, cleanup)
