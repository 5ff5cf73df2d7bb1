import tempfile
from pathlib import Path

import pytest
from harness import AGENTS
from programs import RealAgent, require_loopback_only


@pytest.fixture(autouse=True)
def no_network():
    require_loopback_only()


@pytest.fixture(params=AGENTS)
def agent(request):
    # Not under /tmp, where Codex refuses to set up its helper programs.
    with tempfile.TemporaryDirectory(prefix="perch-", dir="/var/tmp") as root:
        instance = RealAgent(request.param, Path(root).resolve())
        yield instance
        instance.close()
