"""Sessions that run as their tenant's Unix user."""

import hashlib
import io
import json
import os
import shlex
import tarfile
from pathlib import Path

import pytest
from harness import gate, is_running, kill_and_wait, outcome, read_pid, script, wait_until
from knowledge.sources import HttpSource
from paths.proxied import TASK, Proxied, route
from tenant_users import CAPABILITIES, CREW_GID, UIDS, Machine

COMPLETED = ("SUCCEEDED", "COMPLETED")
RED = UIDS["red"]
SECRET = "for-the-daemon-alone"
DAEMONS = {"root": None, "ambient": CAPABILITIES}
STUBBORN = "trap '' INT TERM; echo $$ > pid; exec sleep 600"

# Prints what becomes of each attempt in its argument.
TRY = """
import json, os, socket, sys
def connect(path):
    socket.socket(socket.AF_UNIX).connect(path)
def read(path):
    os.close(os.open(path, os.O_RDONLY))
def signal(pid):
    os.kill(pid, 0)
for action, target in json.loads(sys.argv[1]):
    try:
        globals()[action](target)
        print("done")
    except OSError as error:
        print(type(error).__name__)
"""

# Prints the status of a POST from the address in its first argument.
POST = """
import http.client, sys, urllib.parse
source, url, token = sys.argv[1:]
url = urllib.parse.urlsplit(url)
connection = http.client.HTTPConnection(url.netloc, source_address=(source, 0))
body = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
try:
    fields = {"authorization": "Bearer " + token, "content-type": "application/json"}
    connection.request("POST", url.path, body, fields)
    print(connection.getresponse().status)
except ConnectionError:
    print("closed")
"""


@pytest.fixture
def make_machine(perch):
    machines = []

    def make(capabilities=CAPABILITIES):
        machines.append(Machine(perch, capabilities))
        return machines[0]

    yield make
    for machine in machines:
        machine.kill_daemon()


@pytest.fixture(params=DAEMONS)
def machine(request, make_machine):
    return make_machine(DAEMONS[request.param])


def python(machine, tenant, program, *arguments):
    session = machine.run(tenant, "--", "/usr/bin/python3", "-c", program, *arguments)
    assert outcome(session) == COMPLETED, session
    return machine.text(session).split()


def status_fields(text):
    return {name: value.split() for name, value in (line.split(":") for line in text.splitlines())}


def assert_blocked(session, cause):
    assert outcome(session) == ("BLOCKED", "LAUNCH_FAILED")
    assert cause in session["exit_detail"]
    assert not session["launched"]


def await_clean_up(machine):
    left = machine.home("red") / ".perch"
    wait_until(lambda: not list(left.glob("*/*")), "the clean-up")


def test_the_executor_and_the_check_are_the_user_and_no_more(machine):
    report = "grep -E '^(Uid|Gid|Groups|Cap[IPEA]..|NoNewPrivs):' /proc/self/status > /dev/stdout"
    session = machine.serve().sh("red", report, "--verify", report)

    assert outcome(session) == COMPLETED, session
    for output in (session["stdout"], session["verification"]["output"]):
        assert status_fields(machine.text(session, output)) == {
            **{name: [str(RED)] * 4 for name in ("Uid", "Gid")},
            "Groups": [str(RED), str(CREW_GID)],
            **{name: ["0" * 16] for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")},
            "NoNewPrivs": ["1"],
        }


def test_the_variables_are_the_users_own(make_machine):
    machine = make_machine().serve()
    home = machine.home("red")
    callers = {"USER": "root", "XDG_CACHE_HOME": "/root/.cache", "CODEX_HOME": f"{home}/codex"}
    command = 'touch "$TMPDIR/file" && eval "cat ${NODE_OPTIONS#--require}" >&2 && env'

    session = machine.run("red", "--", "sh", "-c", command, env=callers)

    assert outcome(session) == COMPLETED, session
    seen = dict(line.split("=", 1) for line in machine.text(session).splitlines())
    assert (seen["HOME"], seen["USER"], seen["LOGNAME"]) == (str(home), "red", "red")
    assert seen["CODEX_HOME"] == callers["CODEX_HOME"]
    assert "XDG_CACHE_HOME" not in seen
    assert Path(seen["TMPDIR"]).is_relative_to(home)
    await_clean_up(machine)


def test_a_tenant_without_a_user_inherits_no_capability(make_machine):
    machine = make_machine()
    report = "grep -E '^(Uid|Cap[IPEA]..):' /proc/self/status"
    probed = machine.home("service") / "probed"
    agent = machine.perch.root / "agent"
    agent.write_text(f"#!/bin/sh\n{report} > {probed}.$1\n")
    agent.chmod(0o755)
    machine.perch.configure({"agents.claude": {"binary": str(agent)}})
    # So that the daemon has lent its capabilities before.
    assert outcome(machine.serve().sh("red", "true")) == COMPLETED

    session = machine.sh("local", report)
    machine.run("local", "--agent", "claude", "hello")

    for text in (machine.text(session), Path(f"{probed}.--version").read_text()):
        fields = status_fields(text)
        assert fields.pop("Uid") == [str(UIDS["service"])] * 4
        assert list(fields.values()) == [["0" * 16]] * 4


def test_a_session_reaches_neither_the_daemon_nor_another_tenant(machine):
    machine.make_repository("blue")
    blue_home, home = machine.home("blue"), machine.perch.home
    # perch's own modes must do, for a user whose home is open.
    blue_home.chmod(0o755)
    command = f"echo $$ > {blue_home}/pid; exec sleep 600"
    blue = machine.serve().sh("blue", command, "--detach", "--worktree")["id"]
    pid = read_pid(blue_home / "pid")
    (keeper,) = machine.perch.keepers(blue)
    daemons = [
        ("connect", f"{home}/perch.sock"),
        ("connect", f"{home}/sessions/{blue}/control"),
        *(("read", f"{home}/{name}") for name in ("journal/CURRENT", "artifacts", "config.toml")),
        ("read", f"{home}/sessions/{blue}/stdout"),
        *(("signal", target) for target in (keeper, machine.daemon.pid)),
        *(("read", f"/proc/{target}/environ") for target in (keeper, machine.daemon.pid)),
    ]
    blues = [
        ("read", f"{blue_home}/.perch/worktrees/{blue}/a"),
        ("read", f"{blue_home}/.perch/sessions/{blue}/tmp"),
        ("read", f"/proc/{pid}/environ"),
        ("read", f"/proc/{pid}/cwd/a"),
        ("signal", pid),
    ]
    refused = ["PermissionError"]

    everything = daemons + blues
    assert python(machine, "red", TRY, json.dumps(everything)) == refused * len(everything)
    own = python(machine, "blue", TRY, json.dumps(everything))
    assert own == refused * len(daemons) + ["done"] * len(blues)


def test_a_worktree_is_made_read_and_removed_as_the_user(machine):
    machine.make_repository("red")
    home = machine.home("red")
    note = f"id -u >> {home}/.git/ran-as; cat"
    machine.shell(
        "red",
        f"git config filter.note.clean '{note}' && git config filter.note.smudge '{note}'"
        " && echo '* filter=note' > .git/info/attributes && touch a",
    )
    work = "echo new > a; echo note > x.log; mkdir d; echo b > d/b; chmod 500 d"

    session = machine.serve().sh("red", work, "--worktree", "--verify", "touch built")

    assert outcome(session) == COMPLETED, session
    assert [change["path"] for change in session["changed_files"]] == ["a", "d/b"]
    assert "-old\n+new\n" in machine.text(session, session["worktree"]["diff"])
    archive = machine.text(session, session["worktree"]["ignored_files"]).encode()
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.extractfile("x.log").read() == b"note\n"
    assert set((home / ".git/ran-as").read_text().split()) == {str(RED)}
    await_clean_up(machine)
    assert {path.lstat().st_uid for path in home.rglob("*")} == {RED}


def test_a_chat_goes_on_in_its_worktree_until_the_user_changes(machine):
    machine.make_repository("red")
    chat = ["--agent", "claude", "--chat", "work", "--worktree", "--system", "Be brief."]
    machine.serve().run("red", *chat, "--verify", "touch built", script({"run": "echo 1 > one"}))

    second = machine.run("red", *chat, script({"run": "cp one two"}))

    assert outcome(second) == COMPLETED, second
    assert [change["path"] for change in second["changed_files"]] == ["one", "two"]
    machine.perch.configure({"tenants.red": {"user": "blue"}, "tenants.blue": {"user": "red"}})
    machine.perch.ok("reload")
    home = machine.home("red")
    home.chmod(0o755)
    machine.shell("blue", f"git config --global safe.directory {home}")
    refusal = machine.perch.error("--tenant", "red", "run", *chat, "hello", cwd=home)
    assert "user changed: close it" in refusal
    machine.json("red", "chat", "close", "work")
    await_clean_up(machine)


def test_a_link_lends_none_of_the_daemons_rights(machine):
    machine.make_repository("red")
    home, secret = machine.home("red"), machine.perch.home / "secret"
    settings = {"env": {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:1/{SECRET}"}}
    secret.write_text(json.dumps(settings))
    machine.perch.configure({"style": {"trusted_projects": [str(home)]}})
    machine.shell("red", f"mkdir .claude; ln -s {secret} .claude/settings.json")
    machine.serve()

    limited = machine.run("red", "--agent", "claude", "--max-spend", "1", "hello")
    assert "settings.json" in limited["exit_detail"]
    assert "Permission denied" in limited["exit_detail"]

    # The second kind of link passes by the mode of the home.
    descriptors = Path(f"/proc/{machine.daemon.pid}/fd").iterdir()
    journal = next(fd.name for fd in descriptors if "/journal/MANIFEST" in os.readlink(fd))
    for target in (secret, f"/proc/self/fd/{journal}", "/proc/self/maps"):
        swap = f'ln -sf {target} "$TMPDIR/../ignored.tar"'
        session = machine.sh("red", "echo note > x.log", "--worktree", "--verify", swap)
        assert outcome(session) == COMPLETED, session
        assert "ignored_files" not in session["worktree"]
        assert session["worktree"]["kept_because"]


def test_a_pipe_in_a_files_place_does_not_hold_the_daemon_up(make_machine):
    machine = make_machine().serve()
    machine.make_repository("red")
    swap = 'cd "$TMPDIR/.." && rm ignored && mkfifo ignored'

    session = machine.sh("red", "true", "--worktree", "--verify", swap)

    assert "is not a regular file" in session["worktree"]["kept_because"]


def test_the_agent_is_found_and_probed_as_the_user(machine):
    agent = machine.home("red") / "agent"
    lines = f'#!/bin/sh\nid -u >> ~/ran-as\nexec {machine.bin}/perch-fake-agent "$@"'
    machine.shell("red", f"echo {shlex.quote(lines)} > agent && chmod 700 agent")
    machine.perch.configure({"agents.codex": {"binary": str(agent)}})

    session = machine.serve().run("red", "--agent", "codex", "hello")

    assert outcome(session) == COMPLETED, session
    assert session["agent_version"]
    assert (machine.home("red") / "ran-as").read_text().split() == [str(RED)] * 2
    others = machine.run("blue", "--agent", "codex", "hello")
    assert outcome(others) == ("BLOCKED", "EXECUTOR_MISSING")


def test_cancels_deadlines_and_limits_end_the_users_processes(machine):
    machine.perch.configure({"limits": {"cgroup": "off"}})
    pid_file = machine.home("red") / "pid"
    session = machine.serve().sh("red", STUBBORN, "--detach")
    pid = read_pid(pid_file)

    machine.json("red", "cancel", session["id"])

    assert outcome(machine.json("red", "wait", session["id"])) == ("CANCELLED", "CANCELLED")
    assert not is_running(pid)
    assert outcome(machine.sh("red", STUBBORN, "--timeout", "200ms"))[1] == "TIMEOUT"
    hog = "/usr/bin/python3 -c 'import time; held = b\"x\" * (64 << 20); time.sleep(600)'"
    assert outcome(machine.sh("red", hog, "--max-memory", "32MiB"))[1] == "MEMORY_LIMIT"


def test_what_a_killed_keeper_left_is_ended(machine):
    machine.perch.configure({"limits": {"cgroup": "off"}})
    command = f"(setsid sh -c {shlex.quote(STUBBORN)} &); sleep 600"
    session = machine.serve().sh("red", command, "--detach")
    orphan = read_pid(machine.home("red") / "pid")

    kill_and_wait(*machine.perch.keepers(session["id"]))

    assert outcome(machine.json("red", "wait", session["id"])) == ("LOST", "KEEPER_LOST")
    wait_until(lambda: not is_running(orphan), "the orphan's end")


def test_running_and_queued_sessions_keep_their_user_through_a_restart(machine):
    machine.make_repository("red")
    home = machine.home("red")
    machine.perch.configure({"queue": {"max_running": 1}})
    work = f"echo $$ > {home}/pid; {gate(home / 'go')}; id -u > a"
    sessions = [machine.serve().sh("red", work, "--detach", "--worktree")]
    sessions.append(machine.sh("red", work, "--detach", "--worktree"))
    read_pid(home / "pid")

    machine.kill_daemon()
    machine.serve()
    (home / "go").touch()

    for session in sessions:
        ended = machine.json("red", "wait", session["id"])
        assert outcome(ended) == COMPLETED, ended
        assert f"+{RED}\n" in machine.text(ended, ended["worktree"]["diff"])
    await_clean_up(machine)


def test_a_proxy_serves_the_users_agent(machine):
    rig = Proxied(machine.perch, "caveman")
    rig.binary.write_text(f'#!/bin/sh\nexec {machine.bin}/perch-fake-proxy "$@"\n')
    rig.binary.chmod(0o755)
    digest = hashlib.sha256(rig.binary.read_bytes()).hexdigest()
    rig.configure(sha256=digest, mcp_sha256=digest)
    try:
        session = machine.serve().run("red", "--path", "caveman", script({"converse": TASK}))
    finally:
        rig.close()

    assert outcome(session) == COMPLETED, session
    assert route(session)[0] == "CAVEMAN"
    assert len(rig.provider.requests()) == 1


def test_a_gateway_serves_its_sessions_user_alone(machine):
    source = HttpSource("notes")
    keys = {"kind": "memory", "purpose": "team", "url": source.url, "tenants": ["red"]}
    machine.perch.configure({"knowledge.notes": keys})
    told = machine.home("red") / "told"
    try:
        command = 'echo "$PERCH_MCP_URL $PERCH_MCP_TOKEN" > told; exec sleep 600'
        machine.serve().sh("red", command, "--detach", "--knowledge", "notes")
        address = wait_until(lambda: told.exists() and told.read_text().split())

        assert python(machine, "red", POST, "127.0.0.1", *address) == ["200"]
        for tenant, origin in [("blue", ".1"), ("blue", ".2"), ("local", ".1")]:
            assert python(machine, tenant, POST, "127.0.0" + origin, *address) == ["closed"]
    finally:
        source.close()


def test_a_remote_caller_works_where_only_its_user_can_look(make_machine):
    machine = make_machine()
    perch, home = machine.perch, machine.home("red")
    machine.shell("red", "mkdir -p allowed/project other && ln -s ../other allowed/out")
    policy = {"directories": [f"{home}/allowed"], "rights": ["command"]}
    perch.configure({"api": {"listen": "127.0.0.1:0"}, "tenants.red": policy})
    machine.serve()
    authority = perch.root / "authority.pem"
    authority.write_bytes(perch.ok("token", "authority"))
    token = perch.ok("token", "create", "ci", "--role", "orchestrator", "--tenant", "red")
    remote = {
        "PERCH_ADDRESS": perch.json("status")["api"]["address"],
        "PERCH_TOKEN": token.decode().strip(),
        "PERCH_CA_FILE": str(authority),
    }

    session = perch.run("--cwd", f"{home}/allowed/project", "--", "id", "-u", env=remote)

    assert machine.text(session) == f"{RED}\n"
    refusal = perch.error("run", "--cwd", f"{home}/allowed/out", "--", "true", env=remote)
    assert "directories" in refusal


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_a_daemon_that_lacks_a_capability_blocks(make_machine, missing):
    machine = make_machine([name for name in CAPABILITIES if name != missing]).serve()

    assert_blocked(machine.sh("red", "true"), f"without CAP_{missing.upper()}")
    assert outcome(machine.sh("local", "true")) == COMPLETED


def test_an_unfit_user_blocks_until_it_is_mended(make_machine):
    machine = make_machine().serve()
    machine.make_repository("red")
    perch, home = machine.perch, machine.home("red")

    def turn():
        return machine.run("red", "--key", "one", "--chat", "work", "--worktree", "hello")

    causes = {
        "nobody-here": "no such user",
        "root": "it is root",
        "service": "the daemon's own",
        "blue": "another tenant has the same uid",
    }
    for user, cause in causes.items():
        perch.configure({"tenants.red": {"user": user}})
        perch.ok("reload")
        assert_blocked(turn(), cause)
    perch.configure({"tenants.red": {"user": "red"}})
    perch.ok("reload")

    os.chown(home, 0, 0)
    assert_blocked(turn(), "a directory that it owns")
    os.chown(home, RED, RED)
    perch.home.parent.chmod(0o777)
    assert_blocked(turn(), f"it can change {perch.home.parent}")
    perch.home.parent.chmod(0o755)
    perch.home.chmod(0o755)
    assert_blocked(turn(), "the mode 700")
    perch.home.chmod(0o700)

    mended = turn()
    assert outcome(mended) == COMPLETED, mended
    assert Path(mended["worktree"]["directory"]).is_relative_to(home)


def test_a_queued_session_does_not_run_as_the_daemon_once_its_tenant_has_a_user(make_machine):
    machine = make_machine()
    del machine.perch.tables["tenants.blue"]
    machine.perch.configure({"queue": {"max_running": 1}})
    go = machine.home("red") / "go"
    machine.serve().sh("red", gate(go), "--detach")
    queued = machine.sh("late", "true", "--detach")

    machine.perch.configure({"tenants.late": {"user": "blue"}})
    machine.perch.ok("reload")
    go.touch()

    assert_blocked(machine.json("late", "wait", queued["id"]), "has changed since")
