import dataclasses
import json
import tempfile

import pytest
from support import DEADLINE, agent, gate, in_background, run, wait_until

from perch_client import Client, SessionState, Settings, errors
from perch_client.testing import FakeDaemon


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        ({"PERCH_ADDRESS": "h:1", "PERCH_HOME": "/p"}, "h:1"),
        ({"PERCH_ADDRESS": "", "PERCH_HOME": "/p", "HOME": "/h"}, "unix:/p/perch.sock"),
        ({"XDG_STATE_HOME": "/s", "HOME": "/h"}, "unix:/s/perch/perch.sock"),
        ({"XDG_STATE_HOME": "s", "HOME": "/h"}, "unix:/h/.local/state/perch/perch.sock"),
    ],
)
def test_the_environment_names_the_daemon_as_it_does_for_the_cli(variables, address):
    assert Settings.from_environment(variables) == Settings(address)


def test_bad_settings_are_named_and_never_show_the_token(tmp_path):
    text = tmp_path / "text"
    text.write_text("not PEM")
    cases = {
        "neither host:port nor unix:PATH": [
            Settings(address)
            for address in ("localhost", "https://localhost:1", "unix:", "h:70000")
        ],
        "cannot read .*absent": [Settings("localhost:1", ca_file=tmp_path / "absent")],
        "text holds no certificate": [Settings("localhost:1", cert_file=text)],
        "the token": [Settings("localhost:1", token="secret\nmore")],
    }
    for message, bad in cases.items():
        for settings in bad:
            with pytest.raises(errors.BadSettings, match=message) as refusal:
                Client(settings)
            assert "secret" not in f"{refusal.value} {settings}"
    with pytest.raises(errors.BadSettings, match="set PERCH_ADDRESS"):
        Settings.from_environment({})


@pytest.mark.parametrize("name", ["é %41?#", "long" * 30], ids=["odd", "long"])
def test_a_socket_may_have_any_path(connect, monkeypatch, perch_variables, name):
    with tempfile.TemporaryDirectory(prefix=name) as directory:
        monkeypatch.setattr(tempfile, "tempdir", directory)
        with FakeDaemon(variables=perch_variables) as daemon:
            for address in (daemon.settings.address, f"unix://{daemon.home}/perch.sock"):
                assert list(connect(Settings(address), patience=0).list_sessions()) == []


class Remote:
    """The test's daemon, listening with TLS on a port that it keeps over a restart."""

    def __init__(self, daemon, files):
        self.daemon = daemon
        self.files = files
        address = json.loads(self.cli("status", "--json"))["api"]["address"]
        self.settings = Settings(address, ca_file=files / "authority.pem")
        self.settings.ca_file.write_text(self.cli("token", "authority"))

    def cli(self, *arguments):
        return run(self.daemon.program, *arguments)

    def token(self, name, role="orchestrator"):
        token = self.cli("token", "create", name, "--role", role, "--tenant", "team")
        return dataclasses.replace(self.settings, token=token)

    def certificate(self, name):
        file = self.files / "client.pem"
        flags = ["--role", "orchestrator", "--tenant", "team", "--new-certificate", file]
        self.cli("token", "create", name, *flags)
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        return dataclasses.replace(self.settings, cert_file=file)


class TestTls:
    @pytest.fixture
    def perch_config(self):
        return {
            "api.listen": "127.0.0.1:0",
            "tenants.team.agents": ["claude"],
            "tenants.team.directories": [tempfile.gettempdir()],
        }

    @pytest.fixture
    def remote(self, perch_daemon, perch_config, tmp_path):
        remote = Remote(perch_daemon, tmp_path)
        perch_daemon.configure({**perch_config, "api.listen": remote.settings.address})
        return remote

    @pytest.mark.parametrize("proof", ["token", "certificate"])
    def test_a_session_is_run_and_read_over_a_restart(
        self, remote, connect, repeats, monkeypatch, proof
    ):
        settings = getattr(remote, proof)("ci")
        for name in ("address", "token", "ca_file", "cert_file"):
            monkeypatch.setenv(f"PERCH_{name.upper()}", str(getattr(settings, name) or ""))
        client = connect()
        result = in_background(client.run, agent(remote.daemon, {"run": gate("go")}, {"say": "Hi"}))
        wait_until(remote.daemon.launches)

        remote.daemon.restart()
        (remote.daemon.work / "go").touch()

        session = result.result(DEADLINE)
        assert (session.state, session.tenant) == (SessionState.SESSION_STATE_SUCCEEDED, "team")
        assert client.read(session.final_message) == b"Hi"
        assert repeats()

    def test_refusals_come_at_once_with_their_own_types(self, remote, connect, repeats):
        viewer = remote.token("looker", "viewer")

        with pytest.raises(errors.PermissionDenied):
            connect(viewer).start(agent(remote.daemon))
        with pytest.raises(errors.PermissionDenied):
            connect(viewer).put(bytes(4 << 20))
        with pytest.raises(errors.Unauthenticated):
            connect(remote.settings).get("s")
        with pytest.raises(errors.Untrusted, match="PERCH_CA_FILE"):
            connect(dataclasses.replace(viewer, ca_file=None), patience=0).get("s")
        remote.cli("token", "revoke", "looker")
        with pytest.raises(errors.Unauthenticated):
            list(connect(viewer).watch("s"))
        assert repeats() == []

    def test_a_token_narrows_the_sockets_rights(self, remote, connect):
        token = remote.token("looker", "viewer").token
        client = connect(dataclasses.replace(remote.daemon.settings, token=token), patience=0)

        with pytest.raises(errors.PermissionDenied):
            client.start(agent(remote.daemon))

    def test_a_certificate_for_another_name_is_untrusted(self, remote, connect):
        same_port = remote.settings.address.replace("127.0.0.1", "[::ffff:127.0.0.1]")

        with pytest.raises(errors.Untrusted):
            connect(dataclasses.replace(remote.settings, address=same_port), patience=0).get("s")

    def test_calls_over_the_rate_limit_wait_their_turn(
        self, remote, connect, repeats, perch_config
    ):
        limit = {"api.listen": remote.settings.address, "api.requests_per_second": 20}
        remote.daemon.configure({**perch_config, **limit})
        remote.daemon.restart()
        client = connect(remote.token("ci"), patience=0)

        def call_until_limited():
            assert list(client.list_sessions()) == []
            return repeats()

        assert "rate limit" in wait_until(call_until_limited)[0]
