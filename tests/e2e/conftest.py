import tempfile
from pathlib import Path

import pytest
from api import Api
from harness import Perch


@pytest.fixture
def perch():
    # Not tmp_path, whose names are too long for the socket address that a gRPC client needs.
    with tempfile.TemporaryDirectory(prefix="perch-") as root:
        instance = Perch(Path(root).resolve())
        yield instance
        instance.close()


@pytest.fixture
def api(perch):
    """A client of a running daemon. To change the config, stop that daemon and start another."""
    perch.ok("status")
    client = Api(perch)
    yield client
    client.channel.close()
