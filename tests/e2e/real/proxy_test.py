"""The real agents through the real proxies. These run only where the proxies have been supplied.

PERCH_TEST_HEADROOM names `headroom` in a virtual environment. PERCH_TEST_CAVEMAN names a directory
with `caveman-proxy` and `caveman-mcp`.
"""

import os
import re
from pathlib import Path

import pytest
from harness import outcome, tokens
from paths.proxied import COMPLETED, effect, route
from scripted import PROVIDERS, carries

# Every set-up shortens search results, and both proxies drop most of a dull log.
MATCHES = "seq 300 | sed 's,.*,src/module/file.py:&:    value = compute(&),'"
LOG = "seq 400 | sed 's/.*/2026-01-01T00:00:00Z INFO worker processed item & status=ok/'"
FAILED_LOG = LOG.replace("worker", "linker") + "; exit 3"
TASK = "Find the fault. " + " ".join(f"Rule {n} matters as much as any other." for n in range(99))
# Codex's default model wraps its results in a form that Caveman leaves alone.
FLAGS = {"codex": ["--model", "gpt-5.2"]}


@pytest.fixture(scope="session")
def pin_cache(tmp_path_factory):
    """Shared, so that Headroom is hashed and compiled once."""
    return tmp_path_factory.mktemp("pin-cache")


@pytest.fixture(params=["caveman", "headroom"])
def path(request, agent, pin_cache):
    variable = f"PERCH_TEST_{request.param.upper()}"
    if not os.environ.get(variable):
        pytest.skip(f"blocked: {variable} is not set")
    supplied = Path(os.environ[variable])
    programs = {"headroom": supplied}
    if request.param == "caveman":
        programs = {"caveman": supplied / "caveman-proxy", "caveman-mcp": supplied / "caveman-mcp"}
    (agent.perch.home / "pin-cache").symlink_to(pin_cache)
    table = f"paths.{request.param}"
    for name, binary in programs.items():
        agent.perch.ok("pin", name, binary)
    pins = re.findall(r'^(\w*(?:binary|sha256)) = "(.*)"', _table_text(agent, table), re.MULTILINE)
    agent.perch.configure({table: {**dict(pins), "start_timeout": "80s"}})
    return request.param


def _table_text(agent, table):
    return (agent.perch.home / "config.toml").read_text().partition(f"[{table}]")[2]


def run(agent, path, *flags):
    flags = ["--path", path, "--no-fallback", *FLAGS.get(agent.name, []), *flags]
    session = agent.run(*flags, TASK)
    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert route(session) == (path.upper(), "REQUESTED")
    traffic = session["traffic"]
    print(agent.name, session["agent_version"], path, {**traffic, "usage_by_model": None})
    return session


def test_output_is_compressed_and_the_task_and_a_failure_arrive_whole(agent, path):
    agent.perch.configure({f"paths.{path}": {"expose_retrieval": True}})
    commands = [{"shell": command} for command in (MATCHES, LOG, FAILED_LOG)]
    agent.provider.play(*commands, {"text": "Done."})

    session = run(agent, path)

    last = agent.provider.requests()[-1]
    assert effect(session) == "EXERCISED"
    assert last["right_key"] and carries(last, TASK)
    assert carries(last, "linker processed item 50 status=ok\n2026")
    assert not carries(last, "worker processed item 50 status=ok\n2026")
    assert "perchexact" not in last["body"]
    assert tokens(session) == [400, 160, 40, 80]
    assert "cache_break_turn" not in session["traffic"]


def test_without_retrieval_nothing_is_removed(agent, path):
    agent.provider.play({"shell": LOG}, {"text": "Done."})

    run(agent, path)

    last = agent.provider.requests()[-1]
    assert carries(last, "worker processed item 50 status=ok")
    assert "_retrieve" not in last["body"]


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_without_retrieval_a_file_that_was_read_and_then_edited_stays(agent, path):
    agent.perch.configure({"paths.headroom": {"mode": "token"}})
    file = agent.perch.work / "notes.txt"
    file.write_text("".join(f"note {number} of many\n" for number in range(200)))
    edit = {"file_path": str(file), "old_string": "note 7 ", "new_string": "note seven "}
    calls = [{"tool": "Read", "input": {"file_path": str(file)}}, {"tool": "Edit", "input": edit}]
    agent.provider.play(*calls, {"shell": "true"}, {"text": "Done."})

    run(agent, path)

    assert "note seven" in file.read_text()
    assert carries(agent.provider.requests()[-1], "note 150 of many")


def test_the_model_gets_back_what_was_removed(agent, path):
    agent.perch.configure({f"paths.{path}": {"expose_retrieval": True}})
    agent.provider.play({"shell": LOG}, {"text": "Done."})
    run(agent, path, "--chat", "c")
    handle = re.findall(
        r"(?:<<ccr:|hash=)((?:ccr_)?[0-9a-f]{12,})", agent.provider.requests()[-1]["body"]
    )[-1]

    tool = f"{path}_retrieve"
    call = {
        "claude": {"tool": f"mcp__perch__{tool}"},
        "codex": {"tool": tool, "namespace": "mcp__perch"},
        "opencode": {"tool": f"perch_{tool}"},
    }[agent.name]
    arguments = {"recovery_handle" if path == "caveman" else "hash": handle}
    agent.provider.play({**call, "input": arguments}, {"text": "Done."})
    run(agent, path, "--chat", "c")

    *_, last = agent.provider.requests()
    assert "worker processed item 50 status=ok" in last["body"].partition(tool)[2]


def test_a_chat_goes_on_with_and_without_a_gateway(agent):
    """With the provider's URL as the user's own setting, under which Codex keeps its provider."""
    del agent.perch.tables[f"providers.{PROVIDERS[agent.name]}"]
    agent.perch.configure({"prices.m": {"input": 1, "output": 1}})
    agent.perch.env["ANTHROPIC_BASE_URL"] = agent.provider.url + "/v1" * (agent.name == "opencode")
    config = agent.perch.root / "user/.codex/config.toml"
    config.parent.mkdir()
    config.write_text(f'openai_base_url = "{agent.provider.url}/v1"\n')
    model = {"claude": "claude-sonnet-4-5", "codex": "m"}.get(
        agent.name, "anthropic/claude-sonnet-4-5"
    )

    for turn, limit in enumerate([["--max-spend", "9"], []]):
        session = agent.run("--chat", "c", "--model", model, *limit, f"Turn {turn}.")
        assert outcome(session) == COMPLETED, (turn, agent.perch.cat(session["stderr"]))
        assert session.get("traffic", {}).get("calls") == ("1" if limit else None)

    assert carries(agent.provider.requests()[-1], "Turn 0.")
