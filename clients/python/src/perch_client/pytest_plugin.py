"""Fixtures for testing an orchestrator against a real daemon and the fake agent."""

from collections.abc import Iterator, Mapping

import pytest

from ._blocking import Client
from .testing import DaemonError, FakeDaemon


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "the directory of perch and perch-fake-agent (default: $PERCH_BIN, or else PATH)"
    parser.getgroup("perch").addoption("--perch-bin", metavar="DIR", help=meaning)
    parser.addini("perch_bin", meaning)


def _programs(config: pytest.Config) -> str | None:
    if option := config.getoption("perch_bin"):
        return str(config.invocation_params.dir / option)
    if setting := config.getini("perch_bin"):
        return str(config.rootpath / setting)
    return None


@pytest.fixture
def perch_config() -> Mapping[str, object]:
    """Dotted keys for the daemon's config.toml. Override or parametrize it."""
    return {}


@pytest.fixture
def perch_variables() -> Mapping[str, str]:
    """More variables for the daemon's environment. Override or parametrize it."""
    return {}


@pytest.fixture
def perch_daemon(
    perch_config: Mapping[str, object],
    perch_variables: Mapping[str, str],
    pytestconfig: pytest.Config,
    monkeypatch: pytest.MonkeyPatch,
) -> Iterator[FakeDaemon]:
    """A daemon for this test alone. `Client()`, `AsyncClient()` and the CLI reach it."""
    try:
        daemon = FakeDaemon(
            perch_config, variables=perch_variables, programs=_programs(pytestconfig)
        )
    except DaemonError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with daemon:
        monkeypatch.setenv("PERCH_HOME", str(daemon.home))
        for name in ("ADDRESS", "TOKEN", "CA_FILE", "CERT_FILE", "TENANT"):
            monkeypatch.delenv(f"PERCH_{name}", raising=False)
        yield daemon


@pytest.fixture
def perch(perch_daemon: FakeDaemon) -> Iterator[Client]:
    """A blocking client of `perch_daemon`."""
    with Client(perch_daemon.settings) as client:
        yield client
