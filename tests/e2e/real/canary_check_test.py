"""`perch canary check` on the real proxies, and its live layer on the real agents."""

import json
import os
from pathlib import Path

import pytest
from harness import DEADLINE

BLOCKED = 6
COPIES = [{"shell": "cp word.txt copy.txt"}, {"text": "Done."}]


def check(perch, *flags, code=0, **options):
    process = perch.popen("canary", "check", "--json", *flags, **options)
    try:
        out, err = process.communicate(timeout=5 * DEADLINE)
    finally:
        process.terminate()
    assert process.returncode == code, (out, err)
    return json.loads(out)


def pin(perch, name):
    """Skips the test unless the proxy has been supplied, as for proxy_test.py."""
    variable = f"PERCH_TEST_{name.upper()}"
    if not os.environ.get(variable):
        pytest.skip(f"blocked: {variable} is not set")
    supplied = Path(os.environ[variable])
    if name == "headroom":
        perch.ok("pin", name, supplied)
    else:
        perch.ok("pin", "caveman-mcp", supplied / "caveman-mcp")
        perch.ok("pin", name, supplied / "caveman-proxy")


@pytest.mark.parametrize("name", ["caveman", "headroom"])
def test_the_shield_and_retrieval_hold_with_a_real_proxy(perch, name):
    perch.configure({f"paths.{name}": {"expose_retrieval": True}})
    pin(perch, name)

    report = check(perch, "--pinned", "--path", name, "--only", "shield,retrieval")

    assert [result["status"] for result in report["results"]] == ["CHECK_STATUS_PASS"] * 2


@pytest.mark.parametrize("path", ["direct", "caveman"])
def test_the_live_smoke_passes_with_a_real_agent(agent, path):
    if path != "direct":
        pin(agent.perch, path)
    agent.provider.play(*COPIES)

    (result,) = check(agent.perch, "--live", "--agent", agent.name, "--path", path)["results"]

    session = agent.perch.show(result["session_id"])
    assert (session["state"], session["path"]) == (
        "SESSION_STATE_SUCCEEDED",
        f"PATH_{path.upper()}",
    )
    assert agent.provider.requests()[-1]["right_key"]


def test_the_live_smoke_is_blocked_without_authentication_or_without_the_program(agent):
    flags = ["--live", "--agent", agent.name, "--path", "direct"]
    del agent.perch.env[agent.key_variable]

    (result,) = check(agent.perch, *flags, code=BLOCKED)["results"]
    assert result["detail"].startswith("no authentication")

    agent.perch.configure({f"agents.{agent.name}": {"binary": "no-such-agent"}})
    agent.perch.ok("stop")
    (result,) = check(agent.perch, *flags, code=BLOCKED)["results"]
    assert result["detail"].startswith("executor missing")
