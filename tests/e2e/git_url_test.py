"""Sessions whose workspace is a repository that the daemon fetches."""

import contextlib
import http.server
import os
import select
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from harness import DEADLINE, gate, is_running, kill_and_wait, outcome, script, wait_until
from mcp_test import Mcp
from remote import Remote
from tenant_users import CAPABILITIES, UIDS, Machine

COMPLETED = ("SUCCEEDED", "COMPLETED")
GIT = "git -c user.name=test -c user.email=test@example.com"


class Origin:
    """A repository with the branch `main`, outside the directory that perch is called in."""

    def __init__(self, perch, name="origin", options=""):
        self.perch = perch
        self.path = perch.root / name
        self.path.mkdir()
        self.url = f"file://{self.path}"
        self.sh(f"git init -q -b main {options} . && mkdir src && echo '*.log' > .gitignore")
        self.first = self.commit("one")

    def sh(self, command, stdin=None):
        options = {"cwd": self.path, "env": self.perch.env, "input": stdin, "timeout": DEADLINE}
        return subprocess.check_output(command, shell=True, **options).decode().strip()

    def commit(self, text):
        self.sh(f"echo {text} > src/a && git add . && {GIT} commit -qm {text}")
        return self.sh("git rev-parse HEAD")

    def run(self, command, *flags):
        return self.perch.sh(command, "--git-url", self.url, *flags)

    def output(self, command, *flags):
        session = self.run(command, *flags)
        assert outcome(session) == COMPLETED, session
        return self.perch.cat(session["stdout"]).decode().strip()

    def read(self, revision=None):
        return self.output("cat src/a", *(["--revision", revision] if revision else []))

    def start(self, command, *flags):
        return self.perch.start("--git-url", self.url, *flags, "--", "sh", "-c", command)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.fetches += path.endswith("/info/refs")
        while not server.answers.wait(0.01):
            if select.select([self.connection], [], [], 0)[0]:
                server.hang_ups += 1
                return
        if server.wants_login:
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        variables = {
            **server.origin.perch.env,
            "GIT_PROJECT_ROOT": str(server.origin.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
        }
        reply = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True, check=False
        )
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply.stdout)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """Serves `origin` over HTTP, and holds every request while `answers` is clear."""

    def __init__(self, origin):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = origin
        self.fetches = self.hang_ups = 0
        self.wants_login = False
        self.answers = threading.Event()
        self.answers.set()
        origin.url = f"http://127.0.0.1:{self.server_port}/{origin.path.name}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def hold_a_fetch(self, command, *flags):
        """Returns a session whose fetch waits for this server."""
        self.answers.clear()
        before = self.fetches
        session_id = self.origin.start(command, *flags)
        wait_until(lambda: self.fetches > before, "the fetch")
        return session_id

    def await_hang_up(self):
        wait_until(lambda: self.hang_ups, "the end of git")


@pytest.fixture
def origin(perch):
    return Origin(perch)


@pytest.fixture
def server(origin):
    with Server(origin) as instance:
        yield instance
        instance.answers.set()
        instance.shutdown()


def copies(perch):
    return list(perch.home.glob("repositories/*"))


def assert_blocked(session, cause):
    assert outcome(session) == ("BLOCKED", "LAUNCH_FAILED"), session
    assert cause in session["exit_detail"]
    assert not session["launched"]


def test_a_url_gives_a_diff_that_git_applies(perch, origin):
    work = rf"echo new > a; {GIT} commit -qam mine; printf '\0\377' > ../b; echo note > x.log"
    flags = ["--git-url", origin.url, "--subdirectory", "./src/"]
    session = perch.run(*flags, "--verify", "grep new a && touch built", script({"run": work}))

    assert outcome(session) == COMPLETED, session
    assert session["verification"]["passed"]
    assert session["worktree"]["base_commit"] == origin.first
    assert session["worktree"]["ignored_files"]["ref"]
    assert [change["path"] for change in session["changed_files"]] == ["b", "src/a"]
    assert origin.sh("git status --porcelain; git for-each-ref refs/perch") == ""
    origin.sh("git apply", stdin=perch.cat(session["worktree"]["diff"]))
    assert (origin.path / "src/a").read_text() == "new\n"
    assert (origin.path / "b").read_bytes() == b"\0\377"
    assert origin.url.encode() in perch.ok("show", session["id"])
    wait_until(lambda: not list(perch.home.glob("worktrees/*")), "the clean-up")
    ref = session["worktree"]["commits_ref"]
    assert origin.sh(f"git -C {copies(perch)[0]} log -1 --format=%s {ref}") == "mine"


def test_a_revision_is_what_the_server_has_at_the_launch(origin):
    assert origin.read() == "one"
    origin.sh(f"{GIT} tag -am old v1 && git branch gone && git checkout -q --detach")
    origin.sh(f"git update-ref refs/pull/1/head {origin.commit('proposed')}")
    unlisted = origin.commit("unlisted")
    origin.sh(f"git update-ref refs/pull/2/head {unlisted} && git checkout -q main")
    origin.commit("two")

    assert origin.read() == origin.read("main") == "two"
    for revision in ("v1", "gone", "HEAD~1", origin.first[:8]):
        assert origin.read(revision) == "one"
    assert origin.read("refs/pull/1/head") == "proposed"
    assert origin.read(unlisted) == "unlisted"

    origin.sh("git branch -qD gone && git reset -q --hard v1 && git checkout -qb gone/next")
    origin.commit("three")
    assert (origin.read(), origin.read("main")) == ("three", "one")
    assert_blocked(origin.run("true", "--revision", "gone"), 'has no commit "gone"')
    assert origin.output("git describe origin/main; git branch -r").split() == [
        "v1",
        "origin/gone/next",
        "origin/main",
    ]


def test_what_a_session_does_to_its_refs_changes_no_later_start(origin):
    origin.output(
        f"echo mine > src/a && {GIT} commit -qam mine && git branch main && git tag main"
        f" && git config url.file:///nowhere.insteadOf {origin.url} && git gc -q --prune=now"
    )
    assert origin.read("main") == "one"


def test_a_repository_may_be_shallow_or_have_longer_ids(perch, origin):
    origin.commit("two")
    origin.sh(f"git clone -q --bare --depth 1 {origin.url} '../a copy'")
    origin.url = f"file://{perch.root}/a%20copy"
    assert origin.output("git log --format=%s") == "two"

    longer = Origin(perch, "longer", "--object-format=sha256")
    assert longer.read(longer.first) == "one"


def test_ssh_is_the_daemons_own_and_not_the_requests(perch, origin):
    ssh = perch.root / "ssh"
    ssh.write_text('#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n')
    ssh.chmod(0o755)
    origin.sh(f"git config --global core.sshCommand {ssh}")
    origin.url = f"git@localhost:{origin.path}"
    assert origin.output("cat src/a", "--env", "GIT_SSH_COMMAND=false") == "one"


def test_a_failed_fetch_launches_nothing_and_its_key_can_be_sent_again(perch, origin):
    def run(*flags):
        return perch.run("--git-url", origin.url, *flags, "Hello")

    origin.sh("ln -s .. out")
    origin.commit("two")
    assert_blocked(run("--revision", "nope"), 'has no commit "nope"')
    assert_blocked(run("--revision", "f" * 40), f'has no commit "{"f" * 40}"')
    for path in ("docs", "src/a", "out", "out/work"):
        assert_blocked(run("--subdirectory", path), f'has no directory "{path}"')
    origin.path.rename(perch.root / "away")
    blocked = run("--key", "k")
    assert_blocked(blocked, f"cannot fetch from {origin.url}")
    assert "does not appear to be a git repository" in blocked["exit_detail"]
    assert not perch.launches()

    (perch.root / "away").rename(origin.path)
    again = run("--key", "k")
    assert (again["id"], outcome(again)) == (blocked["id"], COMPLETED)


def test_a_bad_workspace_is_refused_before_anything_is_stored(perch, origin):
    for flags, cause in [
        (["--git-url", "http://ann:hunter2@127.0.0.1/a"], "holds credentials"),
        (["--git-url", "ext::true"], "remote helper"),
        (["--git-url=--version"], "starts with a dash"),
        (["--git-url", str(origin.path)], "file:///"),
        (["--git-url", ""], "--git-url is empty"),
        (["--git-url", origin.url, "--subdirectory", "src/../.."], "the repository's root"),
        (["--git-url", origin.url, "--revision", "a:b"], "is not a branch"),
        (["--git-url", origin.url, "--cwd", "."], "not --cwd"),
        (["--subdirectory", "src"], "needs --git-url"),
        (["--on", "gpu=yes"], "node labels need a cluster"),
    ]:
        message = perch.error("run", *flags, "--", "true")
        assert cause in message
        assert "hunter2" not in message
    assert not perch.json("ls").get("sessions")
    assert not copies(perch)


def test_a_key_is_bound_to_the_whole_workspace_and_to_its_node_labels(perch, origin):
    def line(*more, url=origin.url, subdirectory="src"):
        flags = ["--key", "k", "--git-url", url, "--subdirectory", subdirectory, *more]
        return ["run", *flags, "--", "true"]

    first = perch.json(*line())
    assert perch.json(*line(subdirectory="./src/"))["id"] == first["id"]
    for other in (line(url=origin.url + "2"), line(subdirectory="."), line("--revision", "main")):
        assert "workspace" in perch.error(*other)
    assert "node_labels" in perch.error(*line("--on", "b"))


def test_a_cached_commit_needs_no_server_and_waits_for_no_fetch(perch, origin, server):
    origin.commit("two")
    assert origin.read() == "two"
    held = server.hold_a_fetch("true")
    fetches = server.fetches

    assert origin.read(origin.first) == "one"
    assert server.fetches == fetches
    assert perch.show(held)["wait_detail"] == "fetching the repository"


def test_sessions_that_wait_share_a_fetch_and_hold_up_no_other_launch(perch, origin, server):
    assert origin.read() == "one"
    second = origin.commit("two")
    before = server.fetches
    ids = [server.hold_a_fetch("echo 0 > mine")]
    ids += [origin.start(f"echo {number} > mine") for number in range(1, 10)]
    assert outcome(perch.sh("true")) == COMPLETED

    server.answers.set()
    for number, session_id in enumerate(ids):
        worktree = perch.wait(session_id)["worktree"]
        assert worktree["base_commit"] == second
        assert perch.cat(worktree["diff"]).endswith(f"\n+{number}\n".encode())
    assert server.fetches - before < len(ids) / 2


def test_a_cancel_ends_the_fetch(perch, origin, server):
    fetching = server.hold_a_fetch("true")
    waiting = origin.start("true")
    for session_id in (waiting, fetching):
        perch.ok("cancel", session_id)
        session = perch.wait(session_id)
        assert (outcome(session), session["launched"]) == (("CANCELLED", "CANCELLED"), False)
    server.await_hang_up()
    server.answers.set()
    assert origin.read() == "one"


def test_a_silent_server_meets_the_timeout(perch, origin, server):
    perch.configure({"limits": {"fetch_timeout": "200ms"}})
    server.answers.clear()
    assert_blocked(origin.run("true"), "longer than 200ms, which is limits.fetch_timeout")


def test_no_one_is_asked_for_a_password(perch, origin, server):
    ask = perch.root / "ask"
    ask.write_text(f"#!/bin/sh\ntouch {perch.root}/asked\n")
    ask.chmod(0o755)
    origin.sh(f"git config --global core.askPass {ask}")
    server.wants_login = True

    assert_blocked(origin.run("true"), "could not read Username")
    assert not (perch.root / "asked").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_fetch_ends_with_its_daemon_and_the_next_one_repeats_it(perch, origin, server, how):
    assert origin.read() == "one"
    origin.commit("two")
    session_id = server.hold_a_fetch("cat src/a")
    daemon = perch.daemon_pid()
    os.kill(daemon, how)
    wait_until(lambda: not is_running(daemon), "the daemon's end")
    server.await_hang_up()
    # As a git that is killed later leaves them.
    left = [
        copies(perch)[0] / "upstream.git" / name
        for name in ("refs/heads/main.lock", "objects/pack/tmp_pack_1")
    ]
    for path in left:
        path.touch()

    server.answers.set()
    assert perch.cat(perch.wait(session_id)["stdout"]) == b"two\n"
    assert not any(path.exists() for path in left)


def test_the_commit_outlives_its_daemon_and_its_branch(perch, origin):
    perch.ok("queue", "pause", env={"PERCH_CRASH_AT": "daemon.after_fetch"})
    session_id = origin.start(f"echo mine >> src/a; {gate(perch.root / 'go')}")
    daemon = perch.daemon_pid()
    perch.call("queue", "resume")
    wait_until(lambda: not is_running(daemon), "the crash")
    origin.commit("two")
    perch.await_state(session_id, "RUNNING")
    kill_and_wait(perch.daemon_pid())
    (perch.root / "go").touch()

    worktree = perch.wait(session_id)["worktree"]
    assert worktree["base_commit"] == origin.first
    assert perch.cat(worktree["diff"]).endswith(b"\n one\n+mine\n")


def test_a_chat_stays_on_the_commit_of_its_first_turn(perch, origin):
    flags = ["--chat", "c", "--git-url", origin.url]
    first = perch.start(*flags, script({"run": f"touch x; {gate(perch.root / 'go')}"}))
    queued = perch.start(*flags, script({"run": "touch y"}))
    perch.await_state(first, "RUNNING")
    origin.commit("two")
    (perch.root / "go").touch()
    assert perch.wait(queued)["worktree"]["base_commit"] == origin.first
    last = perch.run(*flags, "--verify", "touch built", script({"run": "touch z"}))

    assert last["worktree"]["base_commit"] == origin.first
    assert [change["path"] for change in last["changed_files"]] == ["x", "y", "z"]
    for other in (["--subdirectory", "src", *flags], [*flags[:3], origin.url + "2"]):
        assert f"works in a worktree of {origin.url}," in perch.error("run", *other, "Hello")
    perch.ok("chat", "close", "c")
    wait_until(lambda: not Path(last["worktree"]["directory"]).exists(), "the clean-up")


def test_retention_removes_copies_and_commits_but_not_what_a_chat_uses(perch, origin):
    perch.configure({"store": {"retention": "500ms"}})
    flags = ["--chat", "c", "--git-url", origin.url]
    commit = f"{GIT} commit -q --allow-empty -m mine"
    kept = perch.run(*flags, script({"run": commit}))["worktree"]["commits_ref"]
    dropped = origin.run(commit)["worktree"]["commits_ref"]
    (used,) = copies(perch)
    list_refs = f"git -C {used} for-each-ref --format='%(refname)' refs/perch"
    assert dropped in origin.sh(list_refs)

    assert outcome(Origin(perch, "other").run("true")) == COMPLETED
    wait_until(lambda: copies(perch) == [used], "the unused copy's removal")
    wait_until(lambda: origin.run("true") and origin.sh(list_refs) == kept, "the old ref's removal")
    assert outcome(perch.run(*flags, "Hello")) == COMPLETED
    perch.ok("chat", "close", "c")
    wait_until(lambda: not copies(perch), "the last copy's removal")
    assert outcome(origin.run("true")) == COMPLETED


def test_tenants_share_no_copy(perch, origin):
    assert origin.read(origin.first) == "one"
    origin.path.rename(perch.root / "away")
    flags = ["--git-url", origin.url, "--revision", origin.first]
    assert_blocked(perch.json("--tenant", "b", "run", *flags, "--", "true"), "cannot fetch")


def test_a_remote_caller_needs_the_url_in_its_policy_at_the_launch_too(perch, origin, server):
    allowed = origin.url.removesuffix("origin") + "*"
    remote = Remote(perch, {"tenants.a": {"repositories": [allowed], "rights": ["command"]}})
    caller = remote.caller("ci", "orchestrator", "--tenant", "a")

    def spec(url):
        return {"command": {"argv": ["true"]}, "workspace": {"git_url": url}}

    assert caller.GetCaller().policy.repositories == [allowed]
    code, message = caller.attempt("StartSession", spec=spec(f"file://{origin.path}"))
    assert (code, "tenants.a.repositories" in message) == ("PERMISSION_DENIED", True)
    session = caller.wait(caller.StartSession(spec=spec(origin.url)).session)
    assert (session.executor_succeeded, session.worktree.base_commit) == (True, origin.first)

    perch.ok("queue", "pause")
    queued = caller.StartSession(spec=spec(origin.url)).session
    fetches = server.fetches
    perch.configure({"tenants.a": {"repositories": []}})
    perch.ok("reload")
    perch.ok("queue", "resume")
    assert_blocked(perch.json("--tenant", "a", "wait", queued.id), "tenants.a.repositories")
    assert server.fetches == fetches

    perch.configure({"tenants.a": {"repositories": ["https://example.com*"]}})
    assert "a * only at its end" in perch.error("reload")


def test_a_tenants_user_fetches_into_its_own_home(perch):
    machine = Machine(perch, CAPABILITIES)
    perch.configure({"store": {"retention": "1s"}})
    try:
        machine.serve().make_repository("red")
        flags = ["--git-url", f"file://{machine.home('red')}"]
        parent = machine.home("red") / ".perch/repositories"
        check = f"test -O {parent}/*/upstream.git/HEAD"
        session = machine.sh("red", "echo new > a", *flags, "--verify", check)

        assert outcome(session) == COMPLETED, session
        assert [change["path"] for change in session["changed_files"]] == ["a"]
        assert parent.stat().st_uid == UIDS["red"]
        assert not copies(perch)
        assert_blocked(machine.sh("blue", "true", *flags), "cannot fetch")
        wait_until(lambda: not list(parent.iterdir()), "the copy's removal")
    finally:
        machine.kill_daemon()


def test_mcp_takes_the_same_workspace(perch, origin):
    origin.commit("two")
    mcp = Mcp(perch)
    arguments = {"command": ["cat", "a"], "git_url": origin.url, "subdirectory": "src"}
    session = perch.wait(mcp.start(**arguments, revision="main~1"))

    assert perch.cat(session["stdout"]) == b"one\n"
    assert "need a cluster" in mcp.tool("start_session", is_error=True, **arguments, on=["b"])
    mcp.finish()
