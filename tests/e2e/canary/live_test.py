"""`perch canary start`, and the sessions that it assigns."""

import pytest
from api import Api, refusal
from canned_server import command, text
from experiment import PROMPT, gates, verdict
from harness import gate, outcome, script, wait_until
from paths.proxied import COMPLETED, conversation, route

# isort: split
from perch.v1 import canary_service_pb2 as messages

ALL_TO_CAVEMAN = "direct=1,caveman=1000000"


@pytest.fixture(autouse=True)
def short_conversations(lab):
    lab.play("seq 1000 1999")


def start(lab, arms, *flags):
    return lab.perch.json("canary", "start", "--arms", arms, *flags)["canary"]


def auto(lab, *flags, **options):
    return lab.run(*flags, path="auto", **options)


def test_sessions_are_split_at_random_with_a_gateway_each_through_a_ramp_and_a_restart(lab):
    canary = start(lab, "caveman=50,direct=50")
    sessions = [auto(lab) for _ in range(30)]
    lab.perch.ok("canary", "ramp", "--arms", "direct=90,caveman=10")
    lab.perch.kill_daemon()
    sessions.append(auto(lab))

    assert {route(session) for session in sessions} == {("DIRECT", "CANARY"), ("CAVEMAN", "CANARY")}
    assert all(session["traffic"]["calls"] == "2" for session in sessions)
    assert [int(session["assignment"]["unit"]) for session in sessions] == list(range(31))
    chances = [session["assignment"]["chances"]["caveman"] for session in sessions]
    assert chances == [0.5] * 30 + [0.1]
    report = lab.status()
    assert report["canary"]["id"] == canary["id"]
    assert sum(int(arm["totals"]["units"]) for arm in report["arms"]) == 31
    assert report["spent_usd"] == pytest.approx(
        sum(session["cost"]["usd"] for session in sessions), rel=1e-3
    )


def test_only_sessions_that_ask_for_auto_and_could_take_any_arm_are_assigned(lab):
    source = {
        "kind": "memory",
        "purpose": "p",
        "command": command(lab.perch.root / "s", {"t": text("")}),
    }
    lab.perch.configure({"knowledge.team": source})
    auto(lab, "--chat", "older")
    start(lab, ALL_TO_CAVEMAN)

    left_out = [
        lab.perch.run(PROMPT),
        lab.run(path="direct"),
        auto(lab, "--knowledge", "team"),
        auto(lab, "--agent", "codex"),
        auto(lab, "--model", "claude-haiku-4-5"),
        auto(lab, "--chat", "older"),
        auto(lab, "--tenant", "other"),
    ]

    assert [(session["path"], "assignment" in session) for session in left_out] == [
        ("PATH_DIRECT", False)
    ] * 7
    assert auto(lab)["assignment"]["unit"] == "0"


@pytest.mark.parametrize("arms", [ALL_TO_CAVEMAN, "direct=1,caveman=0"])
def test_a_session_that_no_gateway_can_serve_runs_and_counts_on_neither_arm(lab, arms):
    lab.leave_upstream_to_the_user()
    start(lab, arms)

    session = auto(lab, steps=[{"say": "Done."}], env={"CLAUDE_CODE_USE_BEDROCK": "1"})

    assert (outcome(session), session["path"]) == (COMPLETED, "PATH_DIRECT")
    report = lab.status()
    assert [arm["totals"]["units"] for arm in report["arms"]] == ["0", "0"]
    assert report["excluded_sessions"] == "1"


def test_a_chat_keeps_its_arm_and_is_one_unit_once_it_closes(lab):
    start(lab, ALL_TO_CAVEMAN)
    first = auto(lab, "--chat", "c")
    lab.perch.ok("canary", "ramp", "--arms", "caveman=0")
    lab.perch.ok("stop")

    later = [auto(lab, "--chat", "c"), lab.perch.run("--chat", "c", PROMPT)]

    assert [session["assignment"] for session in later] == [first["assignment"]] * 2
    assert [session["path"] for session in later] == ["PATH_CAVEMAN"] * 2
    assert f"the chat of session {later[1]['id']} closes".encode() in lab.perch.ok(
        "canary", "status"
    )
    lab.perch.ok("chat", "close", "c")
    totals = lab.status()["arms"][1]["totals"]
    assert (totals["units"], totals["sessions"]) == ("1", "3")


def test_a_chats_turns_on_another_path_or_model_count_for_its_arm_and_reset_nothing(lab):
    start(lab, ALL_TO_CAVEMAN, "--chat-window", "1h")
    turns = [
        auto(lab),
        auto(lab, "--chat", "c"),
        lab.run("--chat", "c", "--model", "claude-haiku-4-5", path="direct"),
    ]

    lab.perch.ok("chat", "close", "c")

    assert (route(turns[2]), turns[2]["assignment"]["strayed"]) == (("DIRECT", "REQUESTED"), True)
    arm = lab.status()["arms"][1]
    assert (arm["totals"]["units"], arm["outdated_units"]) == ("2", "0")
    assert arm["totals"]["cost_usd"] == pytest.approx(
        sum(turn["cost"]["usd"] for turn in turns), rel=1e-3
    )


def test_one_violation_halts_the_arm_even_for_sessions_that_wait_and_after_a_restart(lab):
    lab.install("flip-byte")
    lab.perch.configure({"queue": {"max_running": 1}})
    start(lab, ALL_TO_CAVEMAN)
    go = lab.perch.root / "go"
    first = lab.perch.start("--path", "auto", script({"run": gate(go)}, {"converse": "Go."}))
    waiting = lab.perch.start("--path", "auto", PROMPT)
    go.touch()

    assert outcome(lab.perch.wait(first))[1] == "VIOLATION_CONTENT_ALTERED"
    assert route(lab.perch.wait(waiting)) == ("DIRECT", "ARM_HALTED")
    lab.perch.kill_daemon()
    assert auto(lab)["assignment"]["chances"] == {"direct": 1, "caveman": 0}
    arm = lab.status()["arms"][1]
    assert (verdict(arm), gates(arm, "FAILED")) == ("BLOCKED", ["EXACT_CONTENT"])
    assert (arm["violations"][0]["session_id"], len(lab.starts())) == (first, 1)


def test_a_violation_halts_the_arm_while_its_executor_still_resists_the_stop(lab):
    lab.install("swap-key")
    lab.perch.configure({"limits": {"stop_grace": "10m"}})
    start(lab, ALL_TO_CAVEMAN, "--agent", "command")
    client = lab.open(path="auto", prelude="trap '' INT TERM; ")

    with pytest.raises(ConnectionError):
        client.messages(conversation("result"))

    wait_until(lambda: lab.status()["canary"]["halts"], "the halt")
    assert verdict(lab.status()["arms"][1]) == "BLOCKED"
    assert lab.perch.show(client.id)["state"] == "SESSION_STATE_RUNNING"
    client.done.touch()
    assert outcome(lab.perch.wait(client.id))[1] == "VIOLATION_CREDENTIAL_CHANGED"
    assert [each["session_id"] for each in lab.status()["arms"][1]["violations"]] == [client.id]


def test_a_fallback_is_judged_by_its_arm_and_a_run_of_them_halts_it(lab):
    lab.install("exit-at-start")
    start(lab, ALL_TO_CAVEMAN)

    reasons = [route(auto(lab))[1] for _ in range(4)]

    assert reasons == ["PROXY_START_FAILED"] * 3 + ["CANARY"]
    arm = lab.status()["arms"][1]
    assert (arm["totals"]["fallbacks"], gates(arm, "FAILED")) == ("3", ["PROXY_HEALTH"])


def test_a_key_gets_one_assignment_even_if_it_is_submitted_again(lab):
    lab.perch.configure({"agents.claude": {"binary": str(lab.perch.root / "late")}})
    start(lab, "direct=1,caveman=1")
    blocked = auto(lab, "--key", "k")
    (lab.perch.root / "late").symlink_to(lab.perch.tables["agents.codex"]["binary"])

    again = auto(lab, "--key", "k")

    assert (outcome(blocked)[0], outcome(again)) == ("BLOCKED", COMPLETED)
    assert again["assignment"] == blocked["assignment"] == auto(lab, "--key", "k")["assignment"]
    assert sum(int(arm["totals"]["sessions"]) for arm in lab.status()["arms"]) == 1


def test_a_new_pin_needs_its_own_check_and_its_own_runs(lab, vouch):
    vouch()
    start(lab, ALL_TO_CAVEMAN)
    auto(lab)
    assert "CHECK" in gates(lab.status()["arms"][1], "PASSED")

    lab.install(at=2)
    auto(lab)

    arm = lab.status()["arms"][1]
    assert "CHECK" in gates(arm, "PENDING")
    assert (arm["totals"]["units"], arm["outdated_units"]) == ("1", "1")


def test_halting_and_stopping_end_assignment_and_keep_the_report(lab):
    canary = start(lab, ALL_TO_CAVEMAN)
    assert "is live" in lab.perch.error("canary", "start", "--arms", ALL_TO_CAVEMAN)
    assert "it has direct, caveman" in lab.perch.error("canary", "halt", "headroom")
    lab.perch.ok("canary", "halt", "caveman")
    assert auto(lab)["assignment"]["arm"] == "direct"

    lab.perch.ok("canary", "stop")

    assert route(auto(lab)) == ("DIRECT", "DEFAULT")
    newer = start(lab, "direct=1,caveman=1")
    listed = lab.perch.json("canary", "ls")["canaries"]
    assert [entry["id"] for entry in listed] == [newer["id"], canary["id"]]
    assert b"the operator halted it" in lab.perch.ok("canary", "status", canary["id"][:6])
    assert "no canary" in lab.perch.error("--tenant", "other", "canary", "status", canary["id"])


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        ("caveman=10", "needs direct"),
        ("direct=90", "from 2 to 8 arms"),
        ("direct=0,caveman=10", "a weight above zero"),
        ("direct=90,caveman", "is not NAME=WEIGHT"),
        ("direct=90,cavman=10", "cavman"),
        ("direct=90,headroom=10", "perch pin headroom"),
    ],
)
def test_wrong_arms_are_refused_with_the_cause(lab, arms, message):
    assert message in lab.perch.error("canary", "start", "--arms", arms)


def test_an_orchestrator_can_drive_a_bench_and_cannot_fill_a_place_twice(lab):
    lab.perch.ok("status")
    api = Api(lab.perch)
    spec = {
        "bench": {"tasks": ["t", "u"]},
        "agent": "command",
        "arms": [{}, {"path": "PATH_CAVEMAN"}],
    }
    request = messages.StartCanaryRequest(key="k", spec=spec)
    canary = api.canaries.StartCanary(request).canary

    def trial(arm, task="t"):
        return api.sh("true", trial={"canary_id": canary.id, "arm": arm, "task": task})

    assert api.wait(trial("direct")).HasField("traffic")
    for wrong in (
        lambda: trial("direct"),
        lambda: trial("caveman", "u"),
        lambda: trial("caveman", "v"),
    ):
        assert refusal(wrong)[0] == "FAILED_PRECONDITION"
    api.wait(trial("caveman"))
    assert lab.status()["tasks"][0]["arms"][1]["succeeded"] == "1"
    assert not api.canaries.StartCanary(request).created
    request.spec.title = "other"
    assert refusal(lambda: api.canaries.StartCanary(request))[0] == "ALREADY_EXISTS"
    api.channel.close()


def test_a_stopped_canary_is_forgotten_with_its_sessions_and_a_live_one_never(lab):
    lab.perch.configure({"store": {"retention": "200ms", "keys_outlive": "200ms"}})
    start(lab, "direct=1,caveman=0")
    lab.perch.ok("canary", "stop")
    live = start(lab, "direct=1,caveman=0")

    wait_until(lambda: len(lab.perch.json("canary", "ls")["canaries"]) < 2, "the collection")

    assert lab.perch.json("canary", "ls")["canaries"] == [live]
