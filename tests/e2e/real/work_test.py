"""The real agents at work. A launch takes seconds, so one run often checks several things."""

import json
import subprocess

from harness import outcome, tokens
from scripted import KEYS, PROVIDERS, carries

COMPLETED = ("SUCCEEDED", "COMPLETED")


def usage(*counts):
    buckets = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
    return dict(zip(buckets, counts, strict=True))


def git(agent, *arguments, stdin=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    perch = agent.perch
    return subprocess.check_output(
        ["git", *identity, *arguments], cwd=perch.work, env=perch.env, input=stdin
    )


def test_edits_a_file_once_for_a_key_and_reports_usage_version_and_message(agent):
    file = agent.perch.work / "grüße an.txt"
    file.write_text("hello\n")
    agent.provider.play(
        {"text": "Editing.", "shell": f"echo world >> '{file.name}'", "usage": usage(1, 2, 3, 4)},
        {"text": "Added a line ✓", "usage": usage(100, 200, 300, 400)},
    )
    arguments = ["--key", "edit", "--system", 'Be "brief".', "-v is ignored; add a line"]

    session = agent.run(*arguments)

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert file.read_text() == "hello\nworld\n"
    assert tokens(session) == [101, 202, 303, 404]
    assert session["usage"]["basis"] == "USAGE_BASIS_REPORTED"
    assert session["agent_version"] == agent.pinned_version()
    assert session["projection"]["text"] == "Added a line ✓"
    assert agent.perch.cat(session["final_message"]).decode() == "Added a line ✓"
    first, _ = agent.provider.requests()
    assert carries(first, "-v is ignored; add a line")
    assert carries(first, 'Be "brief".')
    # Codex's stream does not name its model.
    priced = "COST_BASIS_UNPRICED_MODEL" if agent.name == "codex" else "COST_BASIS_PRICED"
    assert session["cost"]["basis"] == priced

    assert agent.run(*arguments) == session
    assert len(agent.provider.requests()) == 2


def test_a_file_from_the_agents_own_editing_tool_is_listed(agent):
    file = agent.perch.work / "new.txt"
    patch = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** End Patch"
    call = {
        "claude": {"tool": "Write", "input": {"file_path": str(file), "content": "hello\n"}},
        "codex": {"tool": "exec", "input": f"await tools.apply_patch({json.dumps(patch)})"},
        "opencode": {"tool": "write", "input": {"filePath": str(file), "content": "hello\n"}},
    }
    agent.provider.play(call[agent.name], {"text": "Done."})

    session = agent.run("Add a file")

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert file.read_text() == "hello\n"
    (change,) = session["changed_files"]
    assert (agent.perch.work / change["path"], change["kind"]) == (file, "FILE_CHANGE_KIND_ADDED")


def test_read_only_does_not_write_and_a_prompt_may_start_with_a_slash(agent):
    agent.provider.play({"shell": "echo no > written.txt"}, {"text": "I may not write."})

    session = agent.run("--read-only", "/clear the cache")

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert not (agent.perch.work / "written.txt").exists()
    first, second = agent.provider.requests()
    assert carries(first, "/clear the cache")
    if agent.name == "codex":
        assert carries(second, "Read-only file system")
    else:
        assert [tool.lower() for tool in session["denied_tools"]] == ["bash"]


def test_a_chat_carries_a_500_kb_first_turn_and_counts_each_turn_alone(agent):
    prompt = "".join(f"line {number:06} of the prompt ü\n" for number in range(18_000)) + "end"
    assert len(prompt.encode()) > 500_000
    agent.provider.play(
        {"text": "The word is heron.", "usage": usage(100, 200, 300, 400)},
        {"text": "It was heron.", "usage": usage(1, 2, 3, 4)},
    )

    first = agent.run("--chat", "birds", "-", stdin=prompt.encode())
    second = agent.run("--chat", "birds", "Which word was it?")

    assert [outcome(first), outcome(second)] == [COMPLETED, COMPLETED]
    assert [tokens(first), tokens(second)] == [[100, 200, 300, 400], [1, 2, 3, 4]]
    assert first["conversation_id"] == second["conversation_id"] != ""
    assert second["projection"]["text"] == "It was heron."
    opening, follow_up = agent.provider.requests()
    assert carries(opening, prompt)
    assert carries(follow_up, prompt)
    assert carries(follow_up, "The word is heron.")
    assert carries(follow_up, "Which word was it?")


def test_a_checked_worktree_gives_a_diff_that_applies_and_no_other_providers_key(agent):
    work = agent.perch.work
    (work / "old.txt").write_text("before\n")
    git(agent, "init", "--quiet")
    git(agent, "add", ".")
    git(agent, "commit", "--quiet", "--message", "Start")
    agent.provider.play(
        {"shell": r"echo after > old.txt; printf '\000\377' > new.bin; env > env.txt"},
        {"text": "Done."},
    )

    session = agent.run(
        "--worktree", "--verify", "grep after old.txt", "Edit", env={"GREETING": "hello"}
    )

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert session["verification"]["passed"]
    assert agent.perch.cat(session["verification"]["output"]) == b"after\n"
    changed = sorted(change["path"] for change in session["changed_files"])
    assert changed == ["env.txt", "new.bin", "old.txt"]
    assert git(agent, "status", "--porcelain") == b""
    git(agent, "apply", stdin=agent.perch.cat(session["worktree"]["diff"]))
    assert (work / "old.txt").read_text() == "after\n"
    assert (work / "new.bin").read_bytes() == b"\0\xff"

    environment = (work / "env.txt").read_text()
    assert "GREETING=hello" in environment.splitlines()
    (other_key,) = (key for provider, key in KEYS.items() if provider != PROVIDERS[agent.name])
    assert other_key not in environment
