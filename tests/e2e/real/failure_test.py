"""The reasons that perch gives when a real agent's provider fails."""

from harness import outcome

AT_ONCE = {"retry-after": "0", "retry-after-ms": "10"}


def test_a_bad_key_is_blocked_after_a_few_requests(agent):
    session = agent.run("Hello", env={agent.key_variable: "sk-not-the-providers-key"})

    assert outcome(session) == ("BLOCKED", "NO_AUTHENTICATION"), session["exit_detail"]
    statuses = [request["status"] for request in agent.provider.requests()]
    assert set(statuses) == {401}
    assert len(statuses) <= 6


def test_no_key_is_blocked_with_advice(agent):
    del agent.perch.env[agent.key_variable]

    session = agent.run("Hello")

    assert outcome(session) == ("BLOCKED", "NO_AUTHENTICATION"), session["exit_detail"]
    assert "login" in session["exit_detail"]


def test_429_is_a_rate_limit_and_500_a_provider_error(agent):
    for status, reason in [(429, "RATE_LIMITED"), (500, "PROVIDER_ERROR")]:
        agent.provider.play({"status": status, "headers": AT_ONCE})

        session = agent.run("Hello")

        assert outcome(session) == ("FAILED", reason), session["exit_detail"]
        assert {request["status"] for request in agent.provider.requests()} == {status}


def test_a_stream_that_is_always_cut_fails_without_a_retry_loop(agent):
    agent.provider.play({"text": "This reply never arrives whole.", "cut": "clean"})

    session = agent.run("Hello")

    # OpenCode takes a cut reply for an unfinished turn, and the others for a failed request.
    reason = "INCOMPLETE_STREAM" if agent.name == "opencode" else "PROVIDER_ERROR"
    assert outcome(session) == ("FAILED", reason), session["exit_detail"]
    assert 1 < len(agent.provider.requests()) < 30
