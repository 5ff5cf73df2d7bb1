import pytest
from sources import HttpSource


@pytest.fixture
def source(perch):
    """Configures an HTTP source, whose token is "token-of-NAME"."""
    servers = []

    def add(name, **keys):
        server = HttpSource(name)
        servers.append(server)
        variable = f"{name.upper()}_TOKEN"
        perch.env[variable] = f"token-of-{name}"
        usual = {"kind": "memory", "purpose": "team", "url": server.url, "token_env": variable}
        perch.configure({f"knowledge.{name}": {**usual, "reads": ["search"], **keys}})
        return server

    yield add
    for server in servers:
        server.close()
