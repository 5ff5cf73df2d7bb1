import contextlib

import pytest
from api import Api
from experiment import Experiment


@pytest.fixture
def lab(perch):
    with contextlib.closing(Experiment(perch)) as experiment:
        yield experiment


@pytest.fixture
def vouch(lab):
    """Starts the daemon, and tells it that the proxy passed its check, or which ones failed."""

    def record(*failures, **fields):
        lab.perch.ok("status")
        api = Api(lab.perch)
        with api.channel:
            lab.vouch(api, *failures, **fields)

    return record
