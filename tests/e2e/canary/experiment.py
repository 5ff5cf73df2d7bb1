"""A perch with a fake proxy, a provider that bills by prefix, and a repository to work in."""

import subprocess

from harness import script, to_toml
from paths.proxied import TASK, Proxied

PROMPT = script({"converse": TASK})
# Only the second is long enough for the proxy to shorten, which takes about a fifth of the tokens.
OUTPUTS = ["seq 100 199", "seq 1000 1269", *["seq 100 219"] * 6]


def verdict(arm):
    return arm["verdict"].removeprefix("CANARY_VERDICT_")


def gates(arm, state):
    """The arm's gates that are in `state`."""
    found = [gate for gate in arm["gates"] if gate["state"] == f"GATE_STATE_{state}"]
    return [gate["kind"].removeprefix("GATE_KIND_") for gate in found]


class Experiment(Proxied):
    def __init__(self, perch):
        super().__init__(perch, "caveman")
        self.file = perch.work / "tasks.toml"
        perch.configure({"agents.claude": {"model": "claude-sonnet-4-5"}})
        self.play(*OUTPUTS)
        self.commit()

    def play(self, *commands):
        replies = [*({"shell": command} for command in commands), {"text": "Done."}]
        self.provider.play(*replies, switches=["--by-turn", "--bill", "prefix"])

    def commit(self):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        for command in (["init", "-q"], [*identity, "commit", "-qm", "x", "--allow-empty"]):
            subprocess.run(["git", *command], cwd=self.perch.work, env=self.perch.env, check=True)

    def write(self, tasks=("a", "b"), arms=None, **keys):
        """`tasks` are names, or a dict of their keys."""
        tasks = tasks if isinstance(tasks, dict) else {name: {} for name in tasks}
        tables = {
            "": {"budget_usd": 100, "check": "true", **keys},
            **{f"arms.{name}": arm for name, arm in (arms or {"caveman": {}}).items()},
            **{f'tasks."{name}"': {"prompt": PROMPT, **task} for name, task in tasks.items()},
        }
        self.file.write_text(to_toml(tables).removeprefix("[]\n"))

    def vouch(self, api, *failures, **fields):
        """Records a pinned check without running one."""
        keys = self.perch.tables[self.table]
        digests = {"proxy_sha256": keys["sha256"], "helper_sha256": keys["mcp_sha256"]}
        api.record_check(
            path="PATH_CAVEMAN",
            failures=failures,
            setup={**digests, "retrieval_exposed": True},
            **fields,
        )

    def bench(self, *flags):
        return self.perch.json("canary", "bench", self.file, *flags)

    def status(self):
        return self.perch.json("canary", "status")

    def sessions(self):
        """Oldest first."""
        return self.perch.json("ls", "--limit", "1000")["sessions"][::-1]
