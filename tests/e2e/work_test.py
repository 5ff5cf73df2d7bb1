"""Worktrees, shared checkouts, checks and chats."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import AGENTS, BIN, gate, kill_and_wait, outcome, read_pid, script, tokens, wait_until

COMMIT = "git -c user.name=test -c user.email=test@example.com commit -q"


def shell(perch, command, stdin=None):
    return subprocess.run(
        command, shell=True, cwd=perch.work, env=perch.env, input=stdin, check=True, stdout=-1
    ).stdout.decode()


@pytest.fixture
def repo(perch):
    shell(
        perch,
        "git init -q . && mkdir src && echo old > src/a && echo gone > b"
        f" && echo '*.log' > .gitignore && git add . && {COMMIT} -m first",
    )
    return perch


def changes(session):
    return {change["path"]: change["kind"].split("_")[-1] for change in session["changed_files"]}


def ignored_files(perch, session):
    with tarfile.open(fileobj=io.BytesIO(perch.cat(session["worktree"]["ignored_files"]))) as tar:
        return {name: tar.extractfile(name).read() for name in tar.getnames()}


def await_clean_up(perch, session):
    wait_until(lambda: not (perch.home / "sessions" / session["id"]).exists(), "the clean-up")


def await_log(perch, text):
    wait_until(lambda: text in (perch.home / "daemon.log").read_text(), f"{text} in the log")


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
    assert ignored_files(repo, session) == {"src/x.log": b"note\n"}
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
        "mkdir inner && echo mine > inner/file && rm .git && git init -q",
        "mkdir inner && echo mine > inner/file && git init -q other.log",
        "mkdir inner && echo mine > inner/file && truncate -s 100M big.log",
    ],
)
def test_a_worktree_with_work_that_is_not_stored_is_kept(repo, work):
    worktree = repo.sh(work, "--worktree")["worktree"]
    wait_until(lambda: not list((repo.home / "sessions").iterdir()), "the clean-up")

    assert worktree["kept_because"]
    assert (Path(worktree["directory"]) / "inner/file").read_text() == "mine\n"


@pytest.mark.parametrize(
    "leave",
    ["git checkout -q --detach HEAD~1", "git reset -q --hard HEAD~1", "git switch -q --orphan o"],
)
def test_commits_that_an_agent_left_behind_stay_reachable(repo, leave):
    shell(repo, "git config core.logAllRefUpdates false")
    commit = f"{COMMIT} --allow-empty -m"
    session = repo.sh(f"{commit} one; {commit} two --amend; {leave}", "--worktree")
    await_no_worktree(repo)

    kept = shell(repo, "git log --format=%s --glob=refs/perch")
    assert sorted(kept.split()) == ["first", "one", "two"]
    assert session["worktree"]["commits_ref"] in shell(repo, "git for-each-ref refs/perch").split()


def test_a_session_that_changes_nothing_leaves_no_ref_and_a_diff_that_applies(repo):
    worktree = repo.sh("true", "--worktree")["worktree"]

    assert worktree["commits_ref"] == shell(repo, "git for-each-ref refs/perch") == ""
    shell(repo, "git apply --allow-empty", stdin=repo.cat(worktree["diff"]))


@pytest.mark.parametrize(
    "hide",
    [
        "git update-index --assume-unchanged src/a b",
        "git update-index --skip-worktree src/a b",
        "git config core.ignoreStat true; touch src/a b; git update-index --really-refresh",
    ],
)
def test_edits_that_the_index_hides_are_in_the_diff(repo, hide):
    session = repo.sh(f"{hide}; echo new > src/a; rm b", "--worktree")
    assert changes(session) == {"b": "DELETED", "src/a": "MODIFIED"}


def test_files_outside_a_sparse_checkout_count_only_if_they_are_written(repo):
    shell(repo, "git sparse-checkout set --no-cone /.gitignore")
    assert changes(repo.sh("echo new > b", "--worktree")) == {"b": "MODIFIED"}


@pytest.mark.parametrize("check", [[], ["--verify", "true"]])
def test_an_agent_that_deletes_dot_git_still_gets_its_diff(repo, check):
    session = repo.sh("echo new > c; rm .git", "--worktree", *check)

    assert (changes(session), session["worktree"]["kept_because"]) == ({"c": "ADDED"}, "")
    await_no_worktree(repo)


@pytest.mark.parametrize("check", [[], ["--verify", "true"]])
def test_a_deleted_worktree_is_reported_and_its_commits_are_kept(repo, check):
    work = f'{COMMIT} --allow-empty -m mine; rm -r "$PWD"'
    worktree = repo.sh(work, "--worktree", *check)["worktree"]
    await_no_worktree(repo)

    assert "the worktree was deleted" in worktree["kept_because"]
    assert worktree["directory"] == ""
    assert shell(repo, f"git log -1 --format=%s {worktree['commits_ref']}") == "mine\n"


@pytest.fixture
def unprivileged(repo):
    """Starts a daemon that file permissions bind, even if the tests run as root."""
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run([*drop, BIN / "perch", "status"], env=repo.env, check=True, stdout=-1)
    return repo


def test_a_worktree_with_read_only_directories_is_removed(unprivileged):
    unprivileged.sh("mkdir -p cache/mod; echo x > cache/mod/f; chmod -R a-w cache", "--worktree")
    await_no_worktree(unprivileged)


def test_the_next_daemon_removes_a_worktree_that_this_one_could_not(unprivileged):
    session = unprivileged.sh("chmod a-w ..", "--worktree")
    await_log(unprivileged, "worktree not removed")
    unprivileged.kill_daemon()
    (unprivileged.home / "worktrees").chmod(0o700)
    unprivileged.ok("status")

    await_clean_up(unprivileged, session)
    await_no_worktree(unprivileged)


def test_a_worktree_is_kept_for_a_session_that_works_inside_it(repo):
    work = f"{gate(repo.root / 'go')}; echo late > c"
    parent = repo.sh(f'{BIN}/perch run --detach --cwd src -- sh -c "{work}"', "--worktree")
    await_clean_up(repo, parent)
    (worker,) = {session["id"] for session in repo.json("ls")["sessions"]} - {parent["id"]}
    (repo.root / "go").touch()

    assert worker in parent["worktree"]["kept_because"]
    assert outcome(repo.wait(worker))[0] == "SUCCEEDED"
    assert (Path(parent["worktree"]["directory"]) / "src/c").read_text() == "late\n"


def test_changed_files_are_relative_to_the_workspace(perch):
    (perch.root / "link").symlink_to(perch.work)
    outside = str(perch.root / "work.txt")
    steps = [{"write": {"path": path, "content": "x"}} for path in (f"{perch.work}/a", outside)]
    session = perch.run("--cwd", str(perch.root / "link"), script(*steps))
    assert set(changes(session)) == {"a", outside}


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


def test_ignored_files_that_a_check_deletes_are_stored(repo):
    session = repo.sh("echo note > x.log", "--worktree", "--verify", "rm x.log; touch built.log")
    assert ignored_files(repo, session) == {"x.log": b"note\n"}


def test_an_edit_between_a_check_and_its_result_is_kept(repo):
    check = f"echo $$ > {repo.root}/pid; {gate(repo.root / 'go')}"
    session = repo.start("--chat", "c", "--worktree", "--verify", check, "Hello")
    read_pid(repo.root / "pid")
    repo.kill_daemon()
    (repo.root / "go").touch()
    wait_until(lambda: not repo.keepers(session), "the end of the keeper")
    (root,) = (repo.home / "worktrees").iterdir()
    ended = (repo.home / "sessions" / session / "exit").stat().st_mtime
    # File times come from a coarse clock.
    wait_until(lambda: (root / "mine").touch() or (root / "mine").stat().st_mtime > ended + 0.05)

    assert "after the check" in repo.wait(session)["worktree"]["kept_because"]
    assert (root / "mine").exists()


def test_a_breached_limit_is_stated_with_its_value(perch):
    perch.configure({"limits": {"output": "1KiB"}})
    assert "(1.0 KiB)" in perch.sh("yes")["exit_detail"]
    assert "timeout (100ms)" in perch.sh("sleep 600", "--timeout", "100ms")["exit_detail"]
    assert "(1.0 KiB)" in perch.sh("true", "--verify", "yes")["exit_detail"]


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
    assert first["chat_id"] == second["chat_id"] != fresh["chat_id"]
    assert list(second["usage_by_model"].values()) == [second["usage"]]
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


def test_chats_that_expire_together_all_close(perch):
    for name in "abc":
        perch.run("--chat", name, "Hello")
    perch.configure({"chats": {"idle_timeout": "1ms"}})
    perch.kill_daemon()
    wait_until(lambda: not perch.json("chat", "ls")["chats"])


def test_what_a_check_builds_is_not_in_the_next_turn_and_keeps_no_worktree(repo):
    chat = ["--chat", "c", "--worktree", "--verify", "touch built x.log; echo check > one; rm b"]
    repo.run(*chat, script({"run": "echo 1 > one"}))
    second = repo.run(*chat, script({"run": "cp one two"}))
    root = Path(second["worktree"]["directory"])

    assert changes(second) == {"one": "ADDED", "two": "ADDED"}
    assert (root / "two").read_text() == "1\n"
    shell(repo, f"git -C {root} status")
    repo.ok("chat", "close", "c")
    await_no_worktree(repo)


def test_a_chat_keeps_one_worktree_until_it_closes(repo):
    repo.run("--chat", "c", "--worktree", script({"run": "echo 1 > one"}))
    second = repo.run("--chat", "c", "--worktree", script({"run": "cp one two"}))

    assert changes(second) == {"one": "ADDED", "two": "ADDED"}
    repo.ok("chat", "close", "c")
    await_no_worktree(repo)


@pytest.mark.parametrize(
    "by_hand",
    ["echo x > mine", "echo x > mine.log", "echo 2 > x.log", f"{COMMIT} --allow-empty -m mine"],
)
def test_closing_a_chat_keeps_what_a_person_changed_in_its_worktree(repo, by_hand):
    session = repo.run("--chat", "c", "--worktree", script({"run": "echo 1 > x.log"}))
    root = Path(session["worktree"]["directory"])
    shell(repo, f"cd {root} && {by_hand}")
    repo.ok("chat", "close", "c")

    await_log(repo, "worktree kept")
    assert (root / "x.log").exists()
