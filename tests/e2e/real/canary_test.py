"""What a canary changes in the requests of the real agents."""

import json
import re
import subprocess

from harness import outcome, to_toml
from paths.proxied import COMPLETED

MODELS = {
    "codex": "gpt-5.2",
    "claude": "claude-sonnet-4-5",
    "opencode": "anthropic/claude-sonnet-4-5",
}
# Ids and times, which differ between any two runs.
VARYING = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32,}|ses_\w+|\b1\d{12}\b")
HOP_BY_HOP = {"host", "connection", "accept-encoding", "content-length"}


def with_tools(agent):
    return [request for request in agent.provider.requests() if '"tools"' in request["body"]]


def test_the_controls_requests_are_those_of_plain_direct(agent):
    agent.perch.configure({"paths.caveman": {"binary": "/bin/false"}})
    agent.perch.ok("canary", "start", "--agent", agent.name, "--arms", "direct=1,caveman=0")
    seen = {}
    for path in ("direct", "direct", "auto"):
        agent.provider.play({"text": "Done."})
        session = agent.run("--path", path, "Say done.")
        assert (outcome(session), "traffic" in session) == (COMPLETED, path == "auto")
        request = with_tools(agent)[-1]
        headers = {
            name: value for name, value in request["headers"].items() if name not in HOP_BY_HOP
        }
        seen[path] = json.loads(
            VARYING.sub("ID", json.dumps([request["path"], headers, json.loads(request["body"])]))
        )

    assert seen["auto"] == seen["direct"]


def test_no_run_of_a_bench_finds_anothers_conversation_in_the_cache(agent):
    perch = agent.perch
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], [*identity, "commit", "-qm", "x", "--allow-empty"]):
        subprocess.run(["git", *command], cwd=perch.work, env=perch.env, check=True)
    keys = {
        "agent": agent.name,
        "model": MODELS[agent.name],
        "check": "test -e made",
        "cost_cap_usd": 5,
    }
    tables = {"": keys, "tasks.one": {"prompt": "Make the file."}}
    (perch.work / "tasks.toml").write_text(to_toml(tables).removeprefix("[]\n"))
    switches = ["--by-turn", "--bill", "prefix"]
    agent.provider.play({"shell": "touch made"}, {"text": "Done."}, switches=switches)

    report = perch.json("canary", "bench", "tasks.toml", "--direct-twice", "--max-spend", "0.001")

    assert [arm["totals"]["succeeded"] for arm in report["arms"]] == ["1", "1"]
    assert all(arm["totals"]["unknown_cost_units"] == "0" for arm in report["arms"])
    ids = set()
    for request in with_tools(agent):
        body = json.loads(request["body"])
        as_cached = json.dumps(
            [body.get(field) for field in ("system", "instructions", "messages", "input")]
        )
        ids.update(re.findall(r"Run id: \w+", as_cached[: as_cached.index("Make the file.")]))
    assert len(ids) == 2
