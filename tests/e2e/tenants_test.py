"""What a remote caller may start, and that other tenants look absent to it."""

import subprocess

import pytest
from harness import BIN, gate, script
from remote import Remote

# isort: split
from perch.v1.outcome_pb2 import SESSION_STATE_BLOCKED, SESSION_STATE_SUCCEEDED

TASK = {"name": "claude", "prompt": script({"say": "done"})}


def policy(perch, **more):
    return {"agents": ["claude"], "directories": [str(perch.work)], **more}


def orchestrator(remote, tenant="ci"):
    return remote.caller(tenant, "orchestrator", "--tenant", tenant)


def start(caller, directory, environment=None, **spec):
    spec = {"workspace": {"directory": str(directory)}, **spec}
    if "command" not in spec:
        spec.setdefault("agent", TASK)
    return caller.attempt("StartSession", spec=spec, environment=environment)


def commit_all(directory):
    commands = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm m"
    subprocess.run(commands, shell=True, cwd=directory, check=True)


def test_a_tenant_that_the_config_does_not_name_starts_nothing_remotely(perch):
    remote = Remote(perch)

    for caller in (orchestrator(remote), remote.caller("boss", "operator")):
        assert start(caller, perch.work)[0] == "PERMISSION_DENIED"
    assert perch.launches() == []


@pytest.mark.parametrize(
    ("request_fields", "key", "value"),
    [
        ({"agent": {**TASK, "name": "codex"}}, "agents", "codex"),
        ({"command": {"argv": ["true"]}}, "rights", "command"),
        ({"verify": "true"}, "rights", "verify"),
        ({"agent": {**TASK, "extra_args": ["--debug"]}}, "rights", "extra_args"),
        ({"priority": 1}, "rights", "priority"),
        ({"limits": {"timeout": {"seconds": 3 * 3600}}}, "rights", "limits"),
        ({"limits": {"stall_timeout": {"seconds": 3600}}}, "rights", "limits"),
        ({"environment": {"complete": True}}, "environment", "*"),
        ({"environment": {"umask": 0}}, "environment", "*"),
        ({"limits": {"output_bytes": 5 << 30}}, "rights", "limits"),
        ({"environment": {"variables": {"CI_JOB": "1"}}}, "environment", "CI_*"),
        ({"environment": {"binary_variables": [b"NAME=\xff"]}}, "environment", "NAME"),
    ],
)
def test_each_thing_needs_its_own_line_of_policy(perch, request_fields, key, value):
    others = {"command", "verify", "extra_args", "priority", "limits"} - {value}
    tenant = policy(perch, rights=sorted(others), environment=["CI", "NAME_*"])
    caller = orchestrator(Remote(perch, {"tenants.ci": tenant}))

    code, message = start(caller, perch.work, **request_fields)
    assert (code, f"tenants.ci.{key}" in message) == ("PERMISSION_DENIED", True)
    assert list(caller.ListSessions().sessions) == []

    perch.configure({"tenants.ci": {key: [*tenant[key], value]}})
    perch.ok("reload")
    assert start(caller, perch.work, **request_fields) == ("OK", "")


def test_the_default_agent_needs_to_be_listed_too(perch):
    caller = orchestrator(Remote(perch, {"tenants.ci": policy(perch, agents=["codex"])}))

    assert "the agent claude" in start(caller, perch.work, agent={"prompt": "x"})[1]


def test_a_directory_counts_with_its_links_resolved_and_a_refusal_tells_nothing(perch):
    outside, sibling = perch.root / "outside", perch.root / "work-too"
    for directory in (outside, sibling, perch.work / "in"):
        directory.mkdir()
    (perch.work / "out").symlink_to(outside)
    (perch.root / "alias").symlink_to(perch.work)
    tenant = policy(perch, directories=[f"{perch.root}/alias/"])
    caller = orchestrator(Remote(perch, {"tenants.ci": tenant}))

    wrong = [outside, sibling, perch.work / "out", f"{perch.work}/..", perch.root / "missing"]
    answers = {start(caller, path)[1].replace(str(path), "PATH", 1) for path in wrong}

    assert len(answers) == 1 and "tenants.ci.directories" in answers.pop()
    assert start(caller, perch.work / "in") == start(caller, perch.root / "alias") == ("OK", "")
    assert "does not exist" in start(caller, perch.work / "missing")[1]


def test_a_link_that_changes_while_the_session_is_queued_blocks_it(perch):
    link = perch.work / "link"
    link.symlink_to(perch.work)
    caller = orchestrator(Remote(perch, {"tenants.ci": policy(perch, rights=["command"])}))
    perch.ok("queue", "pause")
    session = caller.sh("touch ran", link)

    link.unlink()
    link.symlink_to(perch.root)
    perch.ok("queue", "resume")

    ended = caller.wait(session)
    assert (ended.state, ended.launched) == (SESSION_STATE_BLOCKED, False)
    assert "tenants.ci.directories" in ended.exit_detail


def test_a_worktree_reaches_neither_above_the_directories_nor_out_through_a_commit(perch):
    (perch.work / "part").symlink_to(perch.root)
    commit_all(perch.work)
    (perch.work / "part").unlink()
    (perch.work / "part").mkdir()
    part = str(perch.work / "part")
    tenants = {
        "tenants.ci": policy(perch, rights=["command"]),
        "tenants.narrow": policy(perch, directories=[part]),
    }
    remote = Remote(perch, tenants)

    code, message = start(orchestrator(remote, "narrow"), part, workspace={"worktree_of": part})
    assert (code, message[:14]) == ("PERMISSION_DENIED", "the repository")

    caller = orchestrator(remote)
    ended = caller.wait(caller.sh("touch ran", part, workspace={"worktree_of": part}))
    assert "leads out of the worktree" in ended.exit_detail
    assert not (perch.root / "ran").exists()


def test_a_linked_worktree_gives_no_way_into_a_repository_outside(perch):
    outside, linked = perch.root / "outside", perch.work / "linked"
    outside.mkdir()
    (outside / "file").touch()
    commit_all(outside)
    subprocess.run(["git", "worktree", "add", "-q", linked], cwd=outside, check=True)
    caller = orchestrator(Remote(perch, {"tenants.ci": policy(perch)}))

    code, message = start(caller, linked, workspace={"worktree_of": str(linked)})

    assert (code, message[:14]) == ("PERMISSION_DENIED", "the repository")


@pytest.mark.parametrize("withdrawn", ["rights", "directories"])
def test_a_queued_session_is_held_to_the_policy_of_its_launch(perch, withdrawn):
    (perch.work / "file").touch()
    commit_all(perch.work)
    caller = orchestrator(Remote(perch, {"tenants.ci": policy(perch, rights=["command"])}))
    perch.ok("queue", "pause")
    session = caller.sh("true", perch.work, workspace={"worktree_of": str(perch.work)})

    perch.configure({"tenants.ci": {withdrawn: []}})
    perch.ok("reload")
    perch.ok("queue", "resume")

    ended = caller.wait(session)
    assert (ended.state, ended.launched) == (SESSION_STATE_BLOCKED, False)
    assert f"tenants.ci.{withdrawn}" in ended.exit_detail


def test_two_tenants_share_a_server_only_as_one_source(perch):
    source = {"kind": "memory", "purpose": "p", "command": ["server"]}
    perch.configure({f"knowledge.{name}": {**source, "tenants": [name]} for name in "ab"})

    assert "which has other tenants" in perch.error("reload")


def test_one_tenant_cannot_fill_the_queue(perch):
    tenant = policy(perch, rights=["command"], max_unfinished=2)
    remote = Remote(perch, {"tenants.ci": tenant, "tenants.other": tenant})
    caller = orchestrator(remote)
    perch.ok("queue", "pause")
    first, _ = (caller.sh("true", perch.work, key=key) for key in "ab")

    assert "tenants.ci.max_unfinished" in start(caller, perch.work)[1]
    assert caller.sh("true", perch.work, key="a").id == first.id
    assert start(orchestrator(remote, "other"), perch.work) == ("OK", "")


def test_what_another_tenant_has_looks_like_what_nobody_has(perch):
    tenant = policy(perch, rights=["command"], daily_usd=5)
    (perch.home / "result.json").write_text('{"content": []}\n')
    server = [str(BIN / "perch-fake-source"), "result.json", "calls.jsonl"]
    source = {"kind": "memory", "purpose": "p", "command": server}
    remote = Remote(
        perch,
        {
            "tenants.ci": tenant,
            "tenants.rival": tenant,
            "knowledge.hidden": {**source, "tenants": ["rival"]},
        },
    )
    ours, theirs = orchestrator(remote), orchestrator(remote, "rival")
    spec = {"agent": TASK, "workspace": {"directory": str(perch.work)}}
    secret = {**spec, "chat": "talk", "knowledge": ["hidden"]}
    done = theirs.wait(theirs.StartSession(key="key", spec=secret).session)
    assert done.state == SESSION_STATE_SUCCEEDED
    hold = script({"run": gate(perch.root / "never")})
    holder = theirs.StartSession(spec={**spec, "agent": {**TASK, "prompt": hold}}).session

    def answers(session, ref, key, chat, source):
        asked = [
            *((name, {"id": session}) for name in ("GetSession", "WaitSession", "WatchSession")),
            ("CancelSession", {"id": session}),
            ("GetSession", {"key": key}),
            *((f"{verb}Artifact", {"ref": ref}) for verb in ("Get", "Read", "Project", "Pin")),
            ("GrepArtifact", {"ref": ref, "pattern": "."}),
            ("CloseChat", {"name": chat}),
            ("StartSession", {"spec": {**spec, "parent_id": session}}),
            ("StartSession", {"spec": {**spec, "knowledge": [source]}}),
        ]
        text = repr([ours.attempt(name, **fields) for name, fields in asked])
        for name in (ref, session, f'"{key}"', chat, source):
            text = text.replace(name, "NAME")
        return text

    made_up_ref = done.stdout.ref[:-4] + "0000"
    real = answers(done.id, done.stdout.ref, "key", "talk", "hidden")
    assert real == answers("0" * 20, made_up_ref, "none", "quiet", "absent")
    assert "'OK'" not in real

    ours.attempt("PurgeArtifacts", owner=done.id)
    assert not theirs.GetArtifact(ref=done.stdout.ref).artifact.expired
    status = ours.GetStatus()
    assert (status.queue.running, status.budget.reserved_usd, status.pid) == (0, 0, 0)
    assert status.budget.charged_usd == status.store.stored_bytes == 0
    lists = [ours.ListSessions(), ours.ListChats(), ours.ListArtifacts()]
    assert [reply.ByteSize() for reply in lists] == [0, 0, 0]
    assert not ours.GetActivity().busy_tenants

    own = ours.StartSession(key="key", spec={**spec, "chat": "talk"})
    assert own.created and own.session.chat_id != done.chat_id
    assert own.session.wait_detail.startswith("in use") and holder.id not in str(own)
    everywhere = remote.caller("audit", "viewer", "--all-tenants")
    assert [load.tenant for load in everywhere.GetActivity().busy_tenants] == ["ci", "rival"]
