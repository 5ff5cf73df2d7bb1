"""Worktrees, shared checkouts, checks and chats."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import AGENTS, gate, kill_and_wait, outcome, read_pid, script, tokens, wait_until

COMMIT = "git -c user.name=test -c user.email=test@example.com commit -q"


def shell(perch, command, stdin=None):
    return subprocess.run(
        command, shell=True, cwd=perch.work, env=perch.env, input=stdin, check=True, stdout=-1
    ).stdout.decode()


@pytest.fixture
def repo(perch):
    shell(
        perch,
        "git init -q . && mkdir src && echo old > src/a && echo gone > b && echo '*.log' > .gitignore"
        f" && git add . && {COMMIT} -m first",
    )
    return perch


def changes(session):
    return {change["path"]: change["kind"].split("_")[-1] for change in session["changed_files"]}


def await_no_worktree(perch):
    wait_until(lambda: len(shell(perch, "git worktree list").splitlines()) == 1, "the clean-up")
    assert not list((perch.home / "worktrees").iterdir())


def test_a_worktree_gives_a_diff_that_git_applies(repo):
    shell(repo, "git config diff.noprefix true && git config color.ui always")
    work = r"echo new > a; rm ../b; printf '\0\1\377' > 'ü x.bin'; ln -s a link; echo note > x.log"
    session = repo.run("--worktree", "--cwd", "src", script({"run": work}))

    assert changes(session) == {
        "b": "DELETED",
        "src/a": "MODIFIED",
        "src/link": "ADDED",
        "src/ü x.bin": "ADDED",
    }
    assert shell(repo, "git status --porcelain") == ""
    shell(repo, "git apply", stdin=repo.cat(session["worktree"]["diff"]))
    assert (repo.work / "src/link").read_text() == "new\n"
    assert (repo.work / "src/ü x.bin").read_bytes() == b"\0\1\377"
    assert not (repo.work / "b").exists()
    with tarfile.open(fileobj=io.BytesIO(repo.cat(session["worktree"]["ignored_files"]))) as tar:
        assert tar.extractfile("src/x.log").read() == b"note\n"
    await_no_worktree(repo)


def test_many_worktrees_of_one_repository_run_at_once(repo):
    sessions = [
        repo.start("--worktree", script({"run": f"echo {n} > {n}; {gate(repo.root / 'go')}"}))
        for n in range(8)
    ]
    for session in sessions:
        repo.await_state(session, "RUNNING")
    (repo.root / "go").touch()

    assert [changes(repo.wait(id)) for id in sessions] == [{str(n): "ADDED"} for n in range(8)]
    await_no_worktree(repo)


def test_an_agents_commits_are_in_the_diff_and_stay_reachable(repo):
    session = repo.sh(f"echo new > c; git add c; {COMMIT} -m 'Add c'", "--worktree")
    await_no_worktree(repo)

    assert changes(session) == {"c": "ADDED"}
    assert shell(repo, f"git log -1 --format=%s {session['worktree']['commits_ref']}") == "Add c\n"


@pytest.mark.parametrize(
    "work",
    [
        "git init -q inner && echo mine > inner/file",
        f"git init -q inner && cd inner && echo mine > file && {COMMIT} --allow-empty -m x",
        "mkdir inner && echo mine > inner/file && rm .git",
        "mkdir inner && echo mine > inner/file && truncate -s 100M big.log",
    ],
)
def test_a_worktree_with_work_that_is_not_stored_is_kept(repo, work):
    worktree = repo.sh(work, "--worktree")["worktree"]
    wait_until(lambda: not list((repo.home / "sessions").iterdir()), "the clean-up")

    assert worktree["kept_because"]
    assert (Path(worktree["directory"]) / "inner/file").read_text() == "mine\n"


def test_a_lost_session_still_has_its_diff(repo):
    command = f"echo half > c; echo $$ > {repo.root}/pid; sleep 600"
    session = repo.start("--worktree", "--", "sh", "-c", command)
    read_pid(repo.root / "pid")
    kill_and_wait(repo.keepers(session)[0])
    result = repo.wait(session)

    assert outcome(result)[0] == "LOST"
    assert b"+half" in repo.cat(result["worktree"]["diff"])


def test_a_worktree_needs_a_repository_with_a_commit(perch):
    assert "needs a git repository" in perch.error("run", "--worktree", "Hello")
    shell(perch, "git init -q .")
    assert "needs a commit" in perch.error("run", "--worktree", "Hello")


def test_editing_agents_take_turns_in_a_checkout_and_others_do_not(repo):
    repo.start(script({"run": gate(repo.root / "go")}))
    second = repo.start("--cwd", "src", "Hello")
    repo.kill_daemon()

    for flags in (["--read-only"], ["--shared"], ["--worktree"], ["--", "echo"]):
        assert outcome(repo.run(*flags, "Hello"))[0] == "SUCCEEDED"
    assert repo.waits_for(second) == "CHECKOUT_BUSY"
    (repo.root / "go").touch()
    assert outcome(repo.wait(second))[0] == "SUCCEEDED"


def test_a_failed_check_fails_a_session_whose_agent_finished(perch):
    session = perch.run("--verify", "echo 1 test failed >&2; exit 4", "Hello")

    assert outcome(session) == ("FAILED", "VERIFY_FAILED")
    assert (session["executor_succeeded"], session["exit_code"]) == (True, 0)
    assert (session["verification"]["passed"], session["verification"]["exit_code"]) == (False, 4)
    assert session["projection"]["text"] == "Done.\n[check]\n1 test failed\n"


def test_a_check_sees_the_work_and_adds_nothing_to_the_diff(repo):
    session = repo.sh("echo new > c", "--worktree", "--verify", "grep new c && touch built")

    assert outcome(session)[0] == "SUCCEEDED"
    assert repo.cat(session["verification"]["output"]) == b"new\n"
    assert changes(session) == {"c": "ADDED"}


def test_a_check_does_not_run_after_an_agent_that_only_exited_with_zero(perch):
    session = perch.run("--verify", "touch ran", script({"exit": 0}))

    assert outcome(session)[1] == "INCOMPLETE_STREAM"
    assert "verification" not in session
    assert not (perch.work / "ran").exists()


def test_a_check_can_be_cancelled(perch):
    session = perch.start("--verify", "echo $$ > pid; sleep 600", "Hello")
    read_pid(perch.work / "pid")
    result = perch.json("cancel", session)
    assert (outcome(result)[0], result["executor_succeeded"]) == ("CANCELLED", True)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_chat_continues_its_conversation_and_counts_usage_per_session(perch, agent):
    def turn(output_tokens):
        usage = {"input_tokens": 10, "output_tokens": output_tokens}
        return perch.run("--agent", agent, "--chat", "c", script({"usage": usage}))

    first = turn(100)
    perch.kill_daemon()
    second = turn(8)
    perch.ok("chat", "close", "c")
    fresh = turn(4)

    assert first["conversation_id"] in perch.launches()[1]["argv"]
    assert first["conversation_id"] == second["conversation_id"] != fresh["conversation_id"]
    assert [tokens(session) for session in (first, second, fresh)] == [
        [10, 0, 0, 100],
        [10, 0, 0, 8],
        [10, 0, 0, 4],
    ]


def test_a_chat_runs_one_session_at_a_time_in_order(perch):
    chat = ["--chat", "c", "--shared"]
    perch.start(*chat, script({"run": gate("go")}))
    second = perch.start(*chat, "second")
    third = perch.start(*chat, "--priority", "9", "third")

    assert perch.waits_for(second) == perch.waits_for(third) == "CHAT_BUSY"
    assert "has not ended" in perch.error("chat", "close", "c")
    assert "is with claude" in perch.error("run", "--agent", "codex", *chat, "Hello")
    assert "works in" in perch.error("run", "--cwd", "/", *chat, "Hello")
    (perch.work / "go").touch()
    perch.wait(third)
    assert [launch["prompt"] for launch in perch.launches()[1:]] == ["second", "third"]


def test_an_idle_chat_closes(perch):
    perch.configure({"chats": {"idle_timeout": "300ms"}})
    first = perch.run("--chat", "c", "Hello")
    wait_until(lambda: not perch.json("chat", "ls")["chats"])
    assert perch.run("--chat", "c", "Hello")["conversation_id"] != first["conversation_id"]


def test_a_chat_keeps_one_worktree_until_it_closes(repo):
    repo.run("--chat", "c", "--worktree", script({"run": "echo 1 > one"}))
    second = repo.run("--chat", "c", "--worktree", script({"run": "cp one two"}))

    assert changes(second) == {"one": "ADDED", "two": "ADDED"}
    repo.ok("chat", "close", "c")
    await_no_worktree(repo)


def test_closing_a_chat_keeps_what_a_person_changed_in_its_worktree(repo):
    session = repo.run("--chat", "c", "--worktree", "Hello")
    mine = Path(session["worktree"]["directory"]) / "mine"
    mine.write_text("by hand")
    repo.ok("chat", "close", "c")

    wait_until(lambda: "worktree kept" in (repo.home / "daemon.log").read_text())
    assert mine.exists()
