"""grpcurl drives a session with no .proto file."""

import base64
import hashlib
import json
import subprocess

import pytest
from harness import DEADLINE
from programs import installed


@pytest.fixture
def grpcurl(perch):
    """Runs grpcurl against a daemon: `grpcurl(VERB_OR_METHOD, *flags)` gives its stdout."""
    program = installed("PERCH_TEST_GRPCURL")
    perch.ok("status")
    path = f"{perch.home}/perch.sock"
    # 1.9.3 takes only the first form and 1.9.1 only the second. One that Go built has no version.
    version = subprocess.run([program, "-version"], capture_output=True, text=True)
    is_new = "1.9.3" in version.stdout + version.stderr
    address = [f"unix://{path}"] if is_new else ["-unix", path]

    def call(verb, *flags):
        command = [program, "-plaintext", *flags, *address, verb]
        result = subprocess.run(
            command, env=perch.env, capture_output=True, text=True, timeout=DEADLINE
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return call


def responses(grpcurl, method, **request):
    text = grpcurl(method, "-d", json.dumps(request))
    found = []
    while text := text.lstrip():
        response, end = json.JSONDecoder().raw_decode(text)
        found.append(response)
        text = text[end:]
    return found


def test_lists_the_services(grpcurl):
    services = {"perch.v1.SessionService", "perch.v1.ArtifactService", "perch.v1.DaemonService"}
    assert services <= set(grpcurl("list").split())


def test_checks_health(grpcurl):
    assert responses(grpcurl, "grpc.health.v1.Health/Check") == [{"status": "SERVING"}]


def test_starts_awaits_watches_and_reads_a_session(grpcurl, perch):
    spec = {"agent": {"name": "codex", "prompt": "Hi"}, "workspace": {"directory": str(perch.work)}}

    (started,) = responses(grpcurl, "perch.v1.SessionService/StartSession", key="k", spec=spec)
    session_id = started["session"]["id"]
    (ended,) = responses(grpcurl, "perch.v1.SessionService/WaitSession", id=session_id)
    updates = responses(grpcurl, "perch.v1.SessionService/WatchSession", id=session_id)
    stdout = ended["session"]["stdout"]
    pieces = responses(grpcurl, "perch.v1.ArtifactService/ReadArtifact", ref=stdout["ref"])

    assert started["created"]
    assert ended["session"]["state"] == "SESSION_STATE_SUCCEEDED"
    assert {"message": {"text": "Done."}} in [update.get("event") for update in updates]
    assert updates[-1]["session"] == ended["session"]
    data = b"".join(base64.b64decode(piece.get("data", "")) for piece in pieces)
    assert b"turn.completed" in data
    assert hashlib.sha256(data).hexdigest() == stdout["sha256"]
