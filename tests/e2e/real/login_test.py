"""`perch doctor` against each real CLI's own report of its authentication."""


def findings(agent):
    checks = agent.perch.json("doctor")["checks"]
    return {check["name"]: check for check in checks if check["detail"].startswith(agent.name)}


def test_an_agent_with_a_key_passes(agent):
    found = findings(agent)

    assert agent.pinned_version() in found["agent"]["detail"]
    assert found["auth"]["ok"] and not found["auth"]["note"]
    assert agent.provider.requests() == []


def test_an_agent_that_is_signed_out_is_a_fault_with_advice(agent):
    del agent.perch.env[agent.key_variable]

    fault = findings(agent)["auth"]

    assert "has no login or key" in fault["detail"] and "login" in fault["fix"]
