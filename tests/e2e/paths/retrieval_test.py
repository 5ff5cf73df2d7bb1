"""The one tool through which a model gets back what its proxy removed."""

import json
import re

import pytest
from harness import AGENTS, outcome
from proxied import COMPLETED, LONG_OUTPUT, LONG_TEXT, conversation, effect

PARAMETERS = {"caveman": "recovery_handle", "headroom": "hash"}


def call(client, method, token=None, **params):
    headers = {"authorization": f"Bearer {token or client.env['PERCH_MCP_TOKEN']}"}
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.load(client.send(client.env["PERCH_MCP_URL"], message, headers))


def test_the_only_tool_returns_the_original_as_often_as_it_is_asked(each_rig):
    client = each_rig.open()
    client.messages(conversation(LONG_TEXT, stream=True)).read()
    handle = re.search(r"(?:<<ccr:|hash=)(\w+)", each_rig.provider.requests()[0]["body"])[1]
    name, parameter = f"{each_rig.name}_retrieve", PARAMETERS[each_rig.name]

    (tool,) = call(client, "tools/list")["result"]["tools"]
    assert (tool["name"], tool["inputSchema"]["required"]) == (name, [parameter])
    for _ in range(2):
        result = call(client, "tools/call", name=name, arguments={parameter: handle})["result"]
        assert result == {"content": [{"type": "text", "text": LONG_TEXT}], "isError": False}
    assert call(client, "tools/call", name=name, arguments={parameter: "0"})["result"]["isError"]
    assert call(client, "tools/call", name="caveman_compress")["error"]["code"] == -32602
    assert "only its own session" in call(client, "tools/list", token="x")["error"]["message"]
    assert client.finish()["traffic"]["retrieval_exposed"]


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_has_the_tool_only_if_the_operator_exposes_it(rig, agent):
    rig.provider.play({"shell": LONG_OUTPUT}, {"text": "Done."})
    rig.configure(expose_retrieval=False)

    session = rig.run("--agent", agent)

    assert (outcome(session), effect(session)) == (COMPLETED, "PASSED_THROUGH")
    assert "CAVEMAN_RECOVERY" not in rig.starts()[0]["environment"]
    assert "caveman_retrieve" not in json.dumps(rig.provider.requests())
    assert b"expose_retrieval" in rig.perch.ok("show", session["id"])

    rig.configure(expose_retrieval=True)
    rig.perch.ok("stop")
    assert outcome(rig.run("--agent", agent)) == COMPLETED
    assert "caveman_retrieve" in rig.provider.requests()[-1]["body"]


def test_without_retrieval_neither_proxy_is_told_that_it_exists(each_rig):
    each_rig.configure(expose_retrieval=False)
    client = each_rig.open()

    (start,) = each_rig.starts()
    assert "CAVEMAN_RECOVERY" not in start["environment"]
    assert ("--lossless" in start["argv"]) == (each_rig.name == "headroom")
    assert "PERCH_MCP_URL" not in client.env
    assert not client.finish()["traffic"]["retrieval_exposed"]
