"""Which sessions get Memory and Context, and what that does to their path."""

import contextlib
import json

import pytest
from harness import AGENTS, outcome, script
from paths.proxied import COMPLETED, TASK, Proxied, Upstream, route
from scripted import carries
from sources import Router


@pytest.fixture
def rig(perch, source):
    source("team")
    source("other", purpose="other")
    with contextlib.closing(Proxied(perch, "caveman")) as instance:
        yield instance


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_with_a_source_runs_direct_and_reaches_it(rig, agent):
    call = {
        "claude": {"tool": "mcp__perch__search"},
        "codex": {"tool": "search", "namespace": "mcp__perch"},
        "opencode": {"tool": "perch_search"},
    }[agent]
    rig.provider.play({**call, "input": {"q": "gears"}}, {"text": "Done."})

    session = rig.run("--agent", agent, "--knowledge", "team", "--no-fallback")

    assert (outcome(session), route(session)) == (COMPLETED, ("DIRECT", "KNOWLEDGE_SELECTED"))
    assert (session["assigned_path"], rig.starts()) == ("PATH_CAVEMAN", [])
    assert carries(rig.provider.requests()[-1], 'team has {"q": "gears"}')
    assert "traffic" not in session
    assert "token-of" not in json.dumps(rig.perch.launches())


def test_a_source_that_is_only_configured_changes_nothing_but_hides_its_token(rig):
    session = rig.run()

    assert (route(session), session["purposes"]) == (("CAVEMAN", "REQUESTED"), [])
    assert "token-of" not in json.dumps(rig.perch.launches())


def test_a_chat_that_once_had_a_source_stays_direct_and_mixes_no_purposes(rig):
    rig.run("--chat", "c", "--knowledge", "team")

    later = rig.run("--chat", "c")

    assert (route(later), later["purposes"]) == (("DIRECT", "KNOWLEDGE_IN_CHAT"), ["team"])
    assert "PERCH_MCP_TOKEN" not in rig.perch.launches()[-1]["environment"]
    assert "must select both" in rig.perch.error(
        "run", "--chat", "c", "--knowledge", "other", "Go."
    )
    both = rig.run("--chat", "c", "--knowledge", "other", "--knowledge", "team")
    assert both["purposes"] == ["other", "team"]


@pytest.mark.parametrize(
    ("agent", "settings", "text", "sign"),
    [
        ("claude", ".claude.json", '{"mcpServers": {"own": {}}}', "--strict-mcp-config"),
        ("codex", ".codex/config.toml", '[mcp_servers.own]\ncommand = "x"', "own"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            '{"mcp": {"own": {"type": "local"}}}',
            "own",
        ),
    ],
)
def test_a_later_turn_does_not_get_the_users_own_servers_back(rig, agent, settings, text, sign):
    file = rig.perch.root / "user" / settings
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)

    for flags in ([], ["--knowledge", "team"], []):
        assert outcome(rig.perch.run("--agent", agent, "--chat", "c", *flags, "Go.")) == COMPLETED

    told = [
        sign
        in " ".join([*launch["argv"], launch["environment"].get("OPENCODE_CONFIG_CONTENT", "")])
        for launch in rig.perch.launches()
    ]
    assert told == [False, True, True]


def test_a_worker_bypasses_on_its_own_selection_and_within_its_parents_purposes(rig):
    parent = ["--parent", rig.run("--knowledge", "team")["id"]]
    rig.run("--chat", "theirs", "--knowledge", "other")

    assert route(rig.run(*parent)) == ("CAVEMAN", "REQUESTED")
    assert route(rig.run(*parent, "--knowledge", "team")) == ("DIRECT", "KNOWLEDGE_SELECTED")
    for flags in (["--knowledge", "other"], ["--chat", "theirs"]):
        assert 'did not select the purpose "other"' in rig.perch.error(
            "run", *parent, *flags, "Go."
        )


def test_an_unknown_source_is_refused_with_the_known_ones(rig):
    assert "it has other, team" in rig.perch.error("run", "--knowledge", "taem", "Go.")


def test_the_users_own_proxy_is_overridden_or_else_refused(rig):
    theirs = {"ANTHROPIC_BASE_URL": rig.provider.url + "/w/claude"}
    flags = ["--knowledge", "team"]
    assert outcome(rig.perch.run(*flags, script({"converse": TASK}), env=theirs)) == COMPLETED
    assert rig.provider.requests()[-1]["path"] == "/v1/messages"

    command = rig.perch.sh("true", *flags, env=theirs)

    assert outcome(command) == ("BLOCKED", "PATH_UNAVAILABLE")
    assert "Caveman" in command["exit_detail"]


def test_a_proxy_at_a_plain_address_blocks_a_later_turn_too(rig):
    rig.leave_upstream_to_the_user()
    rig.perch.run("--chat", "c", "--knowledge", "team", "Go.")
    with contextlib.closing(Upstream()) as theirs:
        theirs.pieces = [b'{"service": "headroom-proxy"}']

        session = rig.perch.run("--chat", "c", "Go.", env={"ANTHROPIC_BASE_URL": theirs.url})

    assert (outcome(session)[0], route(session)[1]) == ("BLOCKED", "ALREADY_PROXIED")
    assert len(rig.perch.launches()) == 1


def test_a_required_source_that_is_down_blocks_and_an_optional_one_degrades(perch, source):
    source("needed").close()
    source("extra", required=False).close()
    source("untokened", token_env="NOT_SET")

    blocked = perch.sh("touch ran", "--knowledge", "needed")
    assert outcome(blocked) == ("BLOCKED", "SOURCE_UNAVAILABLE")
    assert "needed is down: cannot connect" in blocked["exit_detail"]
    untokened = perch.sh("touch ran", "--knowledge", "untokened")
    assert "NOT_SET" in untokened["exit_detail"]
    assert untokened["knowledge"][0]["fault"]["kind"] == "SOURCE_FAULT_KIND_MISCONFIGURED"
    assert not (perch.work / "ran").exists()

    router = Router(perch, "extra")
    assert (router.tools(), perch.show(router.id)["degraded"]) == ([], True)
    fault = router.finish()["knowledge"][0]["fault"]
    assert fault["kind"] == "SOURCE_FAULT_KIND_UNREACHABLE" and "cannot connect" in fault["detail"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "notes"}, "must be one of memory, context"),
        ({"purpose": ""}, "purpose must be set"),
        ({"command": ["x"]}, "and not both"),
        ({"url": "http://me:secret@127.0.0.1/"}, "use token_env"),
        ({"group": "g", "purpose": "other"}, "has another purpose"),
        ({"priority": 1}, "only for a group"),
    ],
)
def test_a_wrong_source_is_a_clear_error(perch, source, keys, message):
    source("first", group="g")
    source("second", **keys)

    assert message in perch.error("status")
