"""The style that a session gets, and each chat's level."""

import contextlib
import json
import re
import subprocess

import pytest
from canary.experiment import Experiment, gates
from harness import AGENTS, gate, outcome, script
from paths.proxied import COMPLETED, TASK, Proxied

SET = ("SUCCEEDED", "STYLE_SET")


def style(session):
    chosen = session["style"]
    return (
        chosen["level"].removeprefix("STYLE_LEVEL_"),
        chosen["reason"].removeprefix("STYLE_REASON_"),
    )


def told(perch):
    """The levels in the instructions of Codex's last launch, and those before its prompt."""
    launch = perch.launches()[-1]
    return [
        re.findall(r"Output style: ([\w-]+)", text)
        for text in (" ".join(launch["argv"]), launch["prompt"])
    ]


def say(perch, message, chat="c", *flags):
    return perch.run("--agent", "codex", "--chat", chat, *flags, message)


def init(perch):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (
        ["init", "-q"],
        ["add", "."],
        [*identity, "commit", "-qm", "x", "--allow-empty"],
    ):
        subprocess.run(["git", *command], cwd=perch.work, env=perch.env, check=True)


def test_it_is_off_until_something_asks_and_the_users_system_text_stays(perch):
    assert style(perch.run("--agent", "codex", "Go.")) == ("OFF", "DISABLED")
    assert not any("developer_instructions" in word for word in perch.launches()[-1]["argv"])

    session = perch.run("--agent", "codex", "--style", "wenyan", "--system", "Mine.", "Go.")

    assert (style(session), told(perch)) == (("WENYAN_FULL", "REQUEST"), [["wenyan-full"], []])
    shown = perch.json("style", "show", "wenyan")["text"]
    (setting,) = (word for word in perch.launches()[-1]["argv"] if word.startswith("developer_"))
    assert json.loads(setting.partition("=")[2]) == f"Mine.\n\n{shown}"
    assert session["style"]["injected_bytes"] == len(shown.encode())


@pytest.mark.parametrize("flags", [["--structured"], ["--agent-arg=--output-schema=s.json"]])
def test_structured_output_gets_no_style(perch, flags):
    session = perch.run("--agent", "codex", "--style", "ultra", *flags, "Go.")

    assert (style(session), told(perch)) == (("OFF", "STRUCTURED_OUTPUT"), [[], []])


def test_a_configured_search_tool_lightens_it(perch):
    perch.configure({"style": {"default": "ultra", "search_tools": ["websearch"]}})

    assert style(perch.run("--agent-arg=--disallowedTools=WebSearch", "Go.")) == (
        "ULTRA",
        "DEFAULT",
    )
    session = perch.run("--agent-arg=--allowedTools=Read,WebSearch", "Go.")
    assert (style(session)[0], session["style"]["lightened_from"]) == ("LITE", "STYLE_LEVEL_ULTRA")


def test_only_a_trusted_projects_file_counts_and_a_worktree_has_its_own(perch):
    (perch.work / "AGENTS.md").write_text("perch-style: micro\n")
    (perch.work / "sub").mkdir()
    (perch.work / "sub/AGENTS.md").write_text("Nothing on style.\n")
    init(perch)
    assert style(perch.run("Go.")) == ("OFF", "DISABLED")
    perch.configure({"style": {"trusted_projects": [str(perch.work)]}})
    perch.ok("stop")
    assert "AGENTS.md comes first" in say(perch, "/caveman lite")["projection"]["text"]
    assert style(perch.run("--cwd", "sub", "Go.")) == ("MICRO", "PROJECT")

    (perch.work / "AGENTS.md").write_text("perch-style: tiny\n")

    assert style(perch.run("--worktree", "Go.")) == ("MICRO", "PROJECT")
    assert '"tiny" is not a level' in perch.run("Go.")["warnings"][0]


def test_a_message_sets_its_own_chats_level_for_good_and_launches_nothing(perch):
    answer = say(perch, "/caveman ultra")
    assert (outcome(answer), answer["launched"], perch.launches()) == (SET, False, [])
    assert "ultra" in answer["projection"]["text"]
    perch.kill_daemon()

    assert style(say(perch, "Go.")) == ("ULTRA", "CHAT")
    assert style(say(perch, "Go.", "other")) == ("OFF", "DISABLED")
    assert style(say(perch, "Go.", "c", "--tenant", "other")) == ("OFF", "DISABLED")
    assert outcome(say(perch, "Why does normal mode fail?")) == COMPLETED
    perch.ok("chat", "close", "c")
    assert style(say(perch, "Go.")) == ("OFF", "DISABLED")


def test_a_message_needs_no_slot_and_ties_its_chat_to_no_agent(perch):
    perch.configure({"queue": {"max_running": 1}})
    go = perch.root / "go"
    perch.start("--", "sh", "-c", gate(go))
    assert outcome(perch.run("--chat", "c", "/caveman lite")) == SET
    go.touch()

    assert style(say(perch, "Go.")) == ("LITE", "CHAT")
    assert outcome(perch.run("--agent", "opencode", "--chat", "c", "normal mode")) == SET
    assert "is with codex" in perch.error("run", "--chat", "c", "Go.")


def test_a_level_that_is_set_before_any_turn_ends_when_its_chat_closes(perch):
    perch.ok("style", "set", "lite", "--chat", "c")

    perch.ok("chat", "close", "c")

    assert perch.json("style", "list")["styles"] == []


def test_a_message_waits_its_turn_and_counts_once_under_its_key(perch):
    go = perch.root / "go"
    flags = ["--agent", "codex", "--chat", "c"]
    prompts = [script({"run": gate(go)}), "Before.", "talk like caveman", "After."]
    ids = [perch.start(*flags, "--key", str(key), prompt) for key, prompt in enumerate(prompts)]
    go.touch()

    assert [style(perch.wait(session))[0] for session in ids] == ["OFF", "OFF", "FULL", "FULL"]
    say(perch, "stop caveman")
    say(perch, "talk like caveman", "c", "--key", "2")
    assert perch.ok("style", "get", "--chat", "c") == b"off (chat)\n"


def test_codex_is_told_before_its_prompt_only_when_the_level_has_changed(perch):
    def turn(message=None):
        if message:
            say(perch, message)
        say(perch, "Go.")
        return told(perch)[1], perch.launches()[-1]["prompt"] == "Go."

    assert turn("/caveman lite") == ([], True)
    assert turn("/caveman ultra") == (["ultra"], False)
    assert turn() == ([], True)
    assert turn("normal mode") == ([], False)
    assert turn() == ([], True)


def test_a_chats_history_has_real_changes_and_its_turns_count_by_their_level(perch):
    def change(*words):
        return perch.ok("style", *words, "--chat", "c").decode().strip()

    assert [change("set", "lite"), change("set", "LITE"), change("cycle")] == [
        "lite (chat)"
    ] * 2 + ["full (chat)"]
    say(perch, script({"say": "文言ab"}))
    say(perch, script({"say": "xyz"}), "c", "--style", "off")
    say(perch, "/caveman")
    assert change("clear") == "off (disabled)"

    stored = perch.json("style", "get", "--chat", "c")["style"]

    assert [step["to"].removeprefix("STYLE_LEVEL_") for step in stored["history"]] == [
        "LITE",
        "FULL",
        "OFF",
    ]
    seen = [
        (level["level"], level["turns"], level["characters"]) for level in stored["observations"]
    ]
    assert seen == [("STYLE_LEVEL_OFF", "1", "3"), ("STYLE_LEVEL_FULL", "1", "4")]
    assert [entry["chat"] for entry in perch.json("style", "list")["styles"]] == ["c"]
    change("reset")
    assert perch.json("style", "stats")["styles"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--style", "tiny", "Go."], "there are off, lite"),
        (["--skill", "nope", "Go."], "commit"),
        (["/caveman lite"], "needs a chat"),
        (["--chat", "c", "/caveman tiny"], "is not a level"),
        (["--chat", "c", "--verify", "false", "normal mode"], "takes no check"),
        (["--style", "lite", "--", "true"], "is for an agent"),
        (["--profile", "builder", "Go."], "needs a worktree"),
        (["--profile", "reviewer", "--agent-arg=-x", "Go."], "is read-only"),
    ],
)
def test_a_wrong_request_is_refused_with_the_cause(perch, arguments, message):
    assert message in perch.error("run", *arguments)


def test_a_skill_is_listed_by_description_and_loaded_only_on_request(perch):
    assert {skill["name"] for skill in perch.json("style", "skills")["skills"]} == {
        "commit",
        "review",
        "stats",
        "help",
    }
    text = perch.json("style", "show", "off", "--skill", "commit")["text"]

    sizes = [
        perch.run(*flags, "Go.")["style"]["injected_bytes"] for flags in ([], ["--skill", "commit"])
    ]

    assert sizes == [0, len(text.encode())] and text


def test_a_checkout_that_does_not_load_gives_no_style_and_stops_no_session(perch):
    perch.configure({"style": {"enabled": True, "checkout": str(perch.root / "missing")}})

    session = perch.run("Go.")

    assert (outcome(session), style(session)) == (COMPLETED, ("OFF", "UNAVAILABLE"))
    for command in (
        ["run", "--style", "lite", "Go."],
        ["style", "set", "lite", "--chat", "c"],
        ["style", "skills"],
    ):
        assert str(perch.root) not in perch.error(*command)


@pytest.mark.parametrize(("files", "ending"), [(2, COMPLETED), (3, ("FAILED", "PROFILE_VIOLATED"))])
def test_a_builder_fails_past_two_files_even_by_the_shell(perch, files, ending):
    init(perch)

    session = perch.run(
        "--worktree", "--profile", "builder", script({"run": f"touch $(seq {files})"})
    )

    assert (outcome(session), session["changed_file_count"]) == (ending, files)


def test_a_reader_gets_no_tool_to_edit_with_and_fails_if_it_edits_anyway(perch):
    (perch.work / "a.c").touch()
    init(perch)
    found = perch.run("--profile", "investigator", script({"say": "a.c:1"}))
    assert outcome(found) == COMPLETED and "--tools=Read,Grep,Glob" in perch.launches()[-1]["argv"]

    vague = perch.run("--profile", "investigator", script({"say": "gone.c:1"}))
    editing = perch.run("--worktree", "--profile", "reviewer", script({"run": "touch a"}))

    assert outcome(vague) == outcome(editing) == ("FAILED", "PROFILE_VIOLATED")


def test_a_reader_in_a_chat_answers_for_its_own_changes_alone(perch):
    init(perch)

    def turn(command, *flags):
        return outcome(say(perch, script({"run": command}), "c", "--worktree", *flags))[0]

    reader = ["--profile", "reviewer"]
    endings = [turn("touch a", *reader), turn("touch b"), turn("true", *reader)]

    assert [*endings, turn("echo x > a", *reader)] == ["FAILED", "SUCCEEDED", "SUCCEEDED", "FAILED"]


def test_filler_leaves_only_the_projection_and_only_at_the_tersest_levels(perch):
    perch.configure({"style": {"sanitize_responses": True}})
    message = "Basically, it is really not `just` a typo."

    full, ultra = (
        perch.run("--style", level, script({"say": message})) for level in ("full", "ultra")
    )

    assert (full["projection"]["text"], full["style"]["sanitized"]) == (message, False)
    assert ultra["style"]["sanitized"] and "Basically" not in ultra["projection"]["text"]
    assert "not `just` a typo" in ultra["projection"]["text"]
    assert perch.cat(ultra["final_message"]).decode() == message


@pytest.mark.parametrize("agent", AGENTS)
def test_shrinking_tools_gives_a_direct_session_a_gateway(perch, agent):
    perch.configure({"style": {"shrink_tools": True}})
    with contextlib.closing(Proxied(perch, "caveman")) as rig:
        session = rig.run("--agent", agent, path="direct")

    assert (outcome(session), session["traffic"]["calls"]) == (COMPLETED, "1")
    assert session["style"]["shrinks_tools"]


def test_a_style_is_an_arm_whose_control_is_told_to_be_concise(perch):
    with contextlib.closing(Experiment(perch)) as lab:
        lab.play()
        lab.write(tasks="a", arms={"terse": {"style": "ultra"}}, max_repeats=3)
        report = lab.bench()
        runs = {(session["assignment"]["arm"], *style(session)) for session in lab.sessions()}
        perch.ok("canary", "start", "--arms", "direct+lite=1000000,direct=1")
        perch.ok("style", "set", "off", "--chat", "own")
        live = [
            lab.run(*flags, path="auto", steps=[{"converse": TASK}])
            for flags in ([], ["--style", "off"], ["--chat", "own"])
        ]

    assert runs == {("direct", "CONCISE", "CANARY"), ("terse", "ULTRA", "CANARY")}
    assert (
        gates(report["arms"][1], "FAILED") == [] and report["arms"][1]["versions"]["style_sha256"]
    )
    assert style(live[0]) == ("LITE", "CANARY")
    assert not any("assignment" in session for session in live[1:])
