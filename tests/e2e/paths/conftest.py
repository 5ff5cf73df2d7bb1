import pytest
from proxied import PROXIES, Proxied, Upstream


@pytest.fixture
def rig(perch):
    """With Caveman, for behaviour that is the same through either proxy."""
    instance = Proxied(perch, "caveman")
    yield instance
    instance.close()


@pytest.fixture(params=PROXIES)
def each_rig(request, perch):
    instance = Proxied(perch, request.param)
    yield instance
    instance.close()


@pytest.fixture
def upstream(rig):
    """Takes the scripted provider's place."""
    server = Upstream()
    rig.use_upstream(server.url)
    yield server
    server.close()
