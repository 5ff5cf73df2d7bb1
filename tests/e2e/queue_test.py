"""Admission: limits, priority, modes, back-off and the daily budget."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import gate, outcome, script


def hold(perch, *flags, until="go"):
    """Starts an agent that runs until the file `until` exists."""
    return perch.start(*flags, script({"run": gate(perch.work / until)}))


def test_priority_and_the_limit_hold_through_a_restart(perch):
    perch.configure({"queue": {"max_running": 1}})
    perch.start("--", "sh", "-c", gate("go"))
    sessions = [
        perch.start("--priority", priority, "--", "sh", "-c", f"echo {name} >> order")
        for name, priority in [("low", "-1"), ("first", "0"), ("second", "0"), ("high", "5")]
    ]
    perch.kill_daemon()

    assert [perch.waits_for(session) for session in sessions] == ["CAPACITY"] * 4
    (perch.work / "go").touch()
    perch.wait(sessions[0])
    assert (perch.work / "order").read_text().split() == ["high", "first", "second", "low"]


def test_an_agents_own_limit_holds_up_no_other_agent(perch):
    perch.configure({"agents.codex": {"max_running": 1}})
    hold(perch, "--agent", "codex", "--shared")
    second = perch.start("--agent", "codex", "--shared", "Hello")

    assert outcome(perch.run("--agent", "claude", "--shared", "Hello"))[0] == "SUCCEEDED"
    assert perch.waits_for(second) == "AGENT_CAPACITY"
    (perch.work / "go").touch()
    assert outcome(perch.wait(second))[0] == "SUCCEEDED"


def test_draining_finishes_accepted_work_and_refuses_new_keys(perch):
    perch.ok("queue", "pause")
    accepted = perch.start("--key", "k", "--", "true")
    perch.ok("queue", "drain", "--wait")
    perch.kill_daemon()

    assert outcome(perch.show(accepted))[0] == "SUCCEEDED"
    assert perch.run("--key", "k", "--", "true")["id"] == accepted
    assert "draining" in perch.error("run", "--", "true")


def test_a_full_queue_refuses(perch):
    perch.configure({"queue": {"max_queued": 1}})
    perch.ok("queue", "pause")
    perch.start("--", "true")
    assert "the queue is full" in perch.error("run", "--", "true")


@pytest.mark.parametrize("fault", ["rate_limit", "auth"])
def test_a_fault_backs_off_that_agent_until_the_operator_resumes(perch, fault):
    perch.configure({"queue": {"backoff": "1h", "max_backoff": "1h"}})
    perch.run("--agent", "codex", script({"fail": fault}))
    perch.kill_daemon()
    held = perch.start("--agent", "codex", "Hello")

    assert outcome(perch.run("--agent", "claude", "Hello"))[0] == "SUCCEEDED"
    assert perch.waits_for(held) == "BACKOFF"
    perch.ok("queue", "resume")
    assert outcome(perch.wait(held))[0] == "SUCCEEDED"


def test_a_back_off_ends_by_itself(perch):
    perch.configure({"queue": {"backoff": "1s"}})
    failed = perch.run(script({"fail": "rate_limit"}))
    assert outcome(failed)[1] == "RATE_LIMITED"
    assert outcome(perch.run("Hello"))[0] == "SUCCEEDED"


PRICED = ["--agent", "codex", "--model", "m", "--shared"]
# At the prices below, one dollar.
ONE_DOLLAR = {"usage": {"input_tokens": 250_000, "output_tokens": 50_000}}


@pytest.fixture
def budgeted(perch):
    perch.configure({"budget": {"daily_usd": 3}, "prices.m": {"input": 2, "output": 10}})
    return perch


def test_the_budget_holds_under_concurrency_fresh_keys_and_restarts(budgeted):
    def run(_=None):
        return outcome(budgeted.run(*PRICED, script({"sleep": 0.2}, ONE_DOLLAR)))[1]

    with ThreadPoolExecutor(10) as pool:
        reasons = list(pool.map(run, range(10)))
    budgeted.kill_daemon()

    assert sorted(reasons) == ["BUDGET_EXHAUSTED"] * 7 + ["COMPLETED"] * 3
    assert run() == "BUDGET_EXHAUSTED"
    assert len(budgeted.launches()) == 3
    assert budgeted.json("status")["budget"]["charged_usd"] == 3
    assert outcome(budgeted.run("--tenant", "other", *PRICED, "Hello"))[0] == "SUCCEEDED"


def test_a_reservation_survives_a_restart_and_its_unused_part_comes_back(budgeted):
    hold(budgeted, *PRICED, "--reserve", "2.5")
    budgeted.kill_daemon()
    waiting = budgeted.start(*PRICED, "Hello")

    assert budgeted.waits_for(waiting) == "BUDGET"
    assert budgeted.json("status")["budget"]["reserved_usd"] == 2.5
    (budgeted.work / "go").touch()
    assert outcome(budgeted.wait(waiting))[0] == "SUCCEEDED"


@pytest.mark.parametrize(
    ("model", "step", "cost"),
    [
        ("m", ONE_DOLLAR, {"basis": "COST_BASIS_PRICED", "usd": 1, "charged_usd": 1}),
        ("new", ONE_DOLLAR, {"basis": "COST_BASIS_UNPRICED_MODEL", "charged_usd": 2}),
        ("m", {"exit": 1}, {"basis": "COST_BASIS_UNKNOWN_USAGE", "charged_usd": 2}),
    ],
)
def test_nothing_unknown_is_free(budgeted, model, step, cost):
    session = budgeted.run("--agent", "codex", "--model", model, "--reserve", "2", script(step))
    assert session["cost"] == cost
    assert budgeted.json("status")["budget"]["charged_usd"] == cost["charged_usd"]


def test_a_caller_cannot_reserve_less_than_the_operator_set(budgeted):
    session = budgeted.run("--agent", "codex", "--reserve", "0", "Hello")
    assert session["cost"]["charged_usd"] == 1


def test_a_session_says_which_one_holds_its_checkout(perch):
    holder = hold(perch)
    assert holder in perch.show(perch.start("Hello"))["wait_detail"]
