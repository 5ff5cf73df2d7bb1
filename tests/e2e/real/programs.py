"""The real programs under test, and a perch that runs one of them against a scripted model."""

import json
import os
import socket
import subprocess
from pathlib import Path

from harness import BIN, Perch

KEYS = {"anthropic": "sk-ant-made-up-for-a-test", "openai": "sk-proj-made-up-for-a-test"}
KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
PROVIDERS = {"claude": "anthropic", "codex": "openai", "opencode": "anthropic"}


def installed(variable, name=""):
    """The program at the path in `variable`, or called `name` in that directory."""
    assert os.environ.get(variable), f"{variable} is not set: run ./dev test-real"
    path = Path(os.environ[variable], name).absolute()
    assert path.is_file() and os.access(path, os.X_OK), f"{path} is missing: run ./dev test-real"
    return path


def require_loopback_only():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], f"the network has {interfaces}: run ./dev test-real"


class Provider:
    """perch-fake-provider, which keeps its URL from one script to the next."""

    def __init__(self, root, key):
        self.script = root / "replies.json"
        self.log = root / "requests.jsonl"
        self.key = key
        self.process = None
        self.url = "http://127.0.0.1:0"

    def play(self, *replies):
        """Starts over with these replies and an empty log."""
        self.close()
        self.script.write_text(json.dumps(replies))
        self.log.write_text("")
        flags = ["--script", self.script, "--log", self.log, "--key", self.key]
        port = self.url.rpartition(":")[2]
        self.process = subprocess.Popen(
            [BIN / "perch-fake-provider", *flags, "--port", port], stdout=subprocess.PIPE, text=True
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, "the provider did not start"

    def requests(self):
        """The requests so far, without one that is still being logged."""
        return [json.loads(line) for line in self.log.read_bytes().split(b"\n")[:-1]]

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()


def carries(request, text):
    """Whether one string in the request's body holds all of `text`."""

    def holds(value):
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list):
            return any(map(holds, value))
        return isinstance(value, str) and text in value

    return holds(json.loads(request["body"]))


class RealAgent:
    """A pinned agent CLI under a throw-away perch, with made-up keys for both providers."""

    def __init__(self, name, root):
        self.name = name
        self.binary = installed("PERCH_TEST_AGENTS", name)
        self.key_variable = KEY_VARIABLES[PROVIDERS[name]]
        self.provider = Provider(root, KEYS[PROVIDERS[name]])
        self.provider.play({"text": "Done."})
        self.perch = Perch(root)
        self.perch.env.update({KEY_VARIABLES[provider]: key for provider, key in KEYS.items()})
        self.perch.configure(
            {
                f"agents.{name}": {"binary": str(self.binary)},
                f"providers.{PROVIDERS[name]}": {"url": self.provider.url},
                "limits": {"stop_grace": "2s"},
            }
        )

    def run(self, *arguments, **options):
        return self.perch.run("--agent", self.name, *arguments, **options)

    def start(self, *arguments, **options):
        return self.perch.start("--agent", self.name, *arguments, **options)

    def pinned_version(self):
        """The version in the manifest of the npm package that the program belongs to."""
        return json.loads((self.binary.resolve().parents[1] / "package.json").read_text())[
            "version"
        ]

    def close(self):
        self.provider.close()
        self.perch.close()
