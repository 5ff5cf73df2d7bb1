"""Where a session runs, and that every node answers for it."""

import random

import grpc
import pytest
from api import State, refusal
from git_url_test import Origin
from harness import DEADLINE, gate, outcome, script, wait_until
from paths.proxied import Proxied
from perch.v1.cluster_service_pb2 import Node
from torture.checker import outcome_of

SUCCEEDED = ("SUCCEEDED", "COMPLETED")


def run_on(asked, node, command="true", key="", **spec):
    spec["node_labels"] = {"node": node.name}
    return asked.rpc.wait(asked.rpc.sh(command, node.work, key, **spec))


def test_sessions_fill_the_free_places_of_all_nodes_before_any_waits(cluster):
    a, _, _ = cluster.start(3, {"queue": {"max_running": 2}})

    held = [a.rpc.sh(gate("go"), cluster.shared) for _ in range(6)]
    waiting = a.rpc.sh("true", cluster.shared)

    assert sorted(session.node for session in held) == list("aabbcc")
    assert waiting.state == State.SESSION_STATE_QUEUED
    queue = a.rpc.GetStatus().queue
    assert (queue.running, queue.queued, queue.max_running) == (6, 1, 6)
    (cluster.shared / "go").touch()
    assert {outcome_of(a.rpc.wait(session)) for session in [*held, waiting]} == {SUCCEEDED}


def test_a_session_that_a_node_has_just_reported_does_not_take_two_of_its_places(cluster):
    a, _ = cluster.start(2, {"queue": {"max_running": 2}})

    def hold(**spec):
        return a.rpc.sh(gate("go"), cluster.shared, **spec).node

    def reported():
        nodes = map(Node.FromString, cluster.keys("shared/presence/").values())
        return any(node.labels["node"] == "b" and node.queued + node.running for node in nodes)

    for name in "aab":
        hold(node_labels={"node": name})
    wait_until(reported, "b's report of its load")

    assert hold() == "b"


def test_a_path_that_is_not_shared_stays_on_the_node_that_was_asked(cluster):
    a, _ = cluster.start(2, {"queue": {"max_running": 1}})

    assert [a.rpc.sh(gate("go"), a.work).node for _ in range(3)] == ["a"] * 3


def test_a_session_goes_where_its_labels_its_agent_and_its_pin_are(cluster):
    a = cluster.add({"agents.codex": {"binary": "/nonexistent"}})
    b = cluster.add({"cluster.labels": {"gpu": "yes"}, "agents.codex": {"binary": "/nonexistent"}})
    cluster.add()
    proxied = Proxied(b, "caveman", popen=b.host.popen)
    # A pin that does not match is as good as none.
    a.configure({"paths.caveman": {"binary": str(proxied.binary), "sha256": "0" * 64}})
    a.env.update({name: value for name, value in b.env.items() if name.endswith("_API_KEY")})
    cluster.start()

    def place(*flags):
        session = a.run("--cwd", cluster.shared, "--shared", *flags)
        assert outcome(session) == SUCCEEDED, session
        return session["node"], session["path"]

    assert place("Hello") == ("a", "PATH_DIRECT")
    assert place("--on", "gpu=yes", "Hello") == ("b", "PATH_DIRECT")
    assert place("--agent", "codex", "Hello") == ("c", "PATH_DIRECT")
    assert place("--path", "caveman", "Hello") == ("b", "PATH_CAVEMAN")
    assert "no node that is up has the labels gpu=no" in a.error("run", "--on", "gpu=no", "Hello")
    assert len(cluster.keys("claims/")) == 4


def test_agents_that_edit_one_shared_directory_take_turns_whoever_is_asked(cluster):
    nodes = cluster.start(3)
    edit = script({"run": gate(cluster.shared / "go")})

    sessions = [node.run("--detach", "--cwd", cluster.shared, edit) for node in nodes]

    assert len({session["node"] for session in sessions}) == 1
    assert [nodes[0].waits_for(session["id"]) for session in sessions[1:]] == ["CHECKOUT_BUSY"] * 2


def test_a_key_names_one_session_on_every_node(cluster):
    a, b, c = cluster.start(3)
    first = run_on(a, b, "echo once >> ledger", "key")

    for node in (a, b, c):
        assert run_on(node, b, "echo once >> ledger", "key") == first
        assert node.rpc.GetSession(key="key").session == first
        assert node.rpc.GetSession(id=first.id[:8].upper()).session == first
        code, message = refusal(lambda node=node: run_on(node, c, "echo other", "key"))
        assert (code, "command" in message) == ("ALREADY_EXISTS", True)
        assert node.rpc.attempt("GetSession", key="key", tenant="other")[0] == "NOT_FOUND"
    assert (b.work / "ledger").read_text() == "once\n"


def test_a_chat_stays_on_its_node_until_it_is_closed(cluster):
    a, b = cluster.start(2, {"queue": {"max_running": 1}})
    in_chat = ["--chat", "talk", "--cwd", cluster.shared, "--shared", "Hello"]
    blocker = a.rpc.sh(gate("go"), a.work)
    assert a.run(*in_chat)["node"] == "b"
    (a.work / "go").touch()
    a.rpc.wait(blocker)

    assert a.run(*in_chat)["node"] == "b"
    assert [chat.name for chat in a.rpc.ListChats().chats] == ["talk"]
    a.ok("style", "set", "ultra", "--chat", "talk")
    assert a.rpc.GetChatStyle(chat="talk") == b.rpc.GetChatStyle(chat="talk")

    a.ok("chat", "close", "talk")
    wait_until(lambda: not cluster.keys("homes/"), "the release of the chat")
    assert a.run(*in_chat)["node"] == "a"


def test_another_node_watches_resumes_and_cancels(cluster):
    a, b, c = cluster.start(3)
    session = b.rpc.sh(f"printf one; {gate('go')}; printf two; {gate('never')}", b.work)

    def read_until(watch, wanted):
        response = next(each for each in watch if each.event.output.data)
        assert response.event.output.data == wanted
        watch.cancel()
        return response.cursor

    cursor = read_until(a.api.watch(session), b"one")
    (b.work / "go").touch()
    read_until(c.api.watch(session, cursor=cursor), b"two")
    a.rpc.CancelSession(id=session.id)

    assert outcome_of(c.rpc.wait(session)) == ("CANCELLED", "CANCELLED")


def test_a_callers_hanging_up_ends_its_calls_on_the_other_node(cluster):
    a, b = cluster.start(2)
    session = b.rpc.sh(gate("never"), b.work)
    watches = [a.api.watch(session) for _ in range(50)]
    for watch in watches:
        next(watch)

    for watch in watches[:25]:
        watch.cancel()

    assert a.stop() == 0
    assert b.stop() == 0


def test_artifacts_are_read_kept_and_purged_through_any_node(cluster):
    a, b = cluster.start(2)
    content = b"needle\n" + random.Random(1).randbytes(9 << 20)
    pieces = [content[start : start + (1 << 20)] for start in range(0, len(content), 1 << 20)]
    artifact = b.api.put(*pieces, request_id="once")
    ref = artifact.content.ref

    assert a.api.read(artifact.content) == content
    assert a.api.read(artifact.content, bytes={"offset": 2, "length": 4}) == b"edle"
    assert a.ok("grep", "needle", ref) == b.ok("grep", "needle", ref)
    assert a.ok("project", "--ref", ref) == b.ok("project", "--ref", ref)
    assert a.api.put(*pieces, request_id="once") == artifact
    assert a.rpc.ListArtifacts().artifacts[:] == [artifact]
    assert a.rpc.attempt("GetArtifact", ref=ref, tenant="other")[0] == "NOT_FOUND"

    a.rpc.PinArtifact(ref=ref, pinned=True)
    assert b.rpc.GetArtifact(ref=ref).artifact.pinned
    a.rpc.PinArtifact(ref=ref, pinned=False)
    assert a.rpc.PurgeArtifacts(refs=[ref]).purged == 1
    with pytest.raises(grpc.RpcError) as gone:
        a.api.read(artifact.content)
    assert dict(gone.value.trailing_metadata())["perch-error"] == "purged"


def test_pages_of_a_list_merge_all_nodes_in_order_and_name_a_silent_one(cluster):
    nodes = a, _, c = cluster.start(3)
    chance = random.Random(2)
    sessions = [run_on(a, chance.choice(nodes)) for _ in range(20)]

    listed, token = [], ""
    while not listed or token:
        page = chance.choice(nodes).api.list(page_size=3, page_token=token)
        assert len(page.sessions) <= 3 and not page.unanswered_nodes
        listed += [session.id for session in page.sessions]
        token = page.next_page_token

    assert listed == [session.id for session in reversed(sessions)]
    c.kill()
    page = a.api.list()
    assert page.unanswered_nodes == ["c"]
    assert {each.id for each in page.sessions} == {each.id for each in sessions if each.node != "c"}


def test_a_session_names_a_parent_on_another_node(cluster):
    a, b = cluster.start(2)
    parent = run_on(a, b)

    child = a.sh("true", "--parent", parent.id[:8])

    assert (child["node"], child["spec"]["parent_id"]) == ("a", parent.id)


def test_a_git_url_runs_on_any_node_and_its_diff_comes_back(cluster):
    a, _ = cluster.start(2)
    origin = Origin(a)

    session = origin.run("echo two > src/a", "--revision", origin.first, "--on", "b")

    assert (session["node"], outcome(session)) == ("b", SUCCEEDED)
    origin.sh("git apply", a.cat(session["worktree"]["diff"]))
    assert (origin.path / "src/a").read_text() == "two\n"


def test_health_and_reflection_are_served_as_on_one_machine(cluster):
    (a,) = cluster.start(1)
    check = a.api.channel.unary_unary("/grpc.health.v1.Health/Check")
    reflect = a.api.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )

    # SERVING, and a request for the list of services.
    assert check(b"", timeout=DEADLINE) == b"\x08\x01"
    listed = next(reflect(iter([b"\x3a\x00"]), timeout=DEADLINE))
    assert b"perch.v1.SessionService" in listed and b"PeerService" not in listed


def test_a_purge_clears_what_the_record_of_a_removed_nodes_session_quotes(cluster):
    a, b, c = cluster.start(3)
    session = run_on(a, b, "printf hunter; echo 2")
    b.ok("drain")
    a.ok("node", "remove", "b")
    assert c.rpc.GetSession(id=session.id).session == session

    assert c.rpc.PurgeArtifacts(owner=session.id).cleared_sessions == 1

    assert "hunter2" not in str(c.rpc.GetSession(id=session.id))
