"""What the provider sees of a style from each real agent."""

import json
import re

from harness import outcome
from paths.proxied import COMPLETED
from scripted import carries


def turn(agent, *flags):
    """The agent's request for its answer."""
    agent.provider.play({"text": "Done."})
    assert outcome(agent.run(*flags, "Say done.")) == COMPLETED
    return [request for request in agent.provider.requests() if '"tools"' in request["body"]][-1]


def levels(request):
    return re.findall(r"Output style: ([\w-]+)", request["body"])


def test_the_provider_sees_the_active_level_alone_and_each_change_in_a_resumed_chat(agent):
    chat = ["--chat", "c"]
    first = turn(agent, *chat, "--style", "wenyan-ultra")
    agent.run(*chat, "/caveman lite")
    second = turn(agent, *chat)
    agent.run(*chat, "normal mode")
    later = [turn(agent, *chat), turn(agent, *chat)]

    assert levels(first) == ["wenyan-ultra"]
    for request, level in ((first, "wenyan-ultra"), (second, "lite")):
        assert carries(request, agent.perch.json("style", "show", level)["text"].strip())
    if agent.name != "codex":
        assert [levels(request) for request in (second, *later)] == [["lite"], [], []]
        return
    # Its history stays, so what counts is the last instruction.
    assert levels(second) == ["wenyan-ultra", "lite"]
    for request in later:
        assert request["body"].rindex("Write normally from here") > request["body"].rindex(
            "Output style: "
        )


def without_descriptions(tools):
    nested = [{**tool, "tools": without_descriptions(tool.get("tools", []))} for tool in tools]
    return [{**tool, "description": None} for tool in nested]


def tools_of(request):
    body = json.loads(request["body"])
    return body.get("tools") or [item for item in body["input"] if "tools" in item][0]["tools"]


def test_shrinking_changes_only_descriptions_and_the_same_way_each_time(agent):
    plain = tools_of(turn(agent))
    agent.perch.configure({"style": {"shrink_tools": True}})
    agent.perch.ok("stop")

    shrunk, again = tools_of(turn(agent)), tools_of(turn(agent))

    assert shrunk == again
    assert without_descriptions(shrunk) == without_descriptions(plain)
    print(agent.name, len(json.dumps(plain)), len(json.dumps(shrunk)))
    assert len(json.dumps(shrunk)) < len(json.dumps(plain))
