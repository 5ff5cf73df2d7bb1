"""A scripted model, and made-up keys for it."""

import json
import subprocess

from harness import BIN

KEYS = {"anthropic": "sk-ant-made-up-for-a-test", "openai": "sk-proj-made-up-for-a-test"}
KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
PROVIDERS = {"claude": "anthropic", "codex": "openai", "opencode": "anthropic"}


class Provider:
    """perch-fake-provider, which keeps its URL from one script to the next."""

    def __init__(self, root, key, popen=subprocess.Popen):
        self.popen = popen
        self.script = root / "replies.json"
        self.log = root / "requests.jsonl"
        self.key = key
        self.process = None
        self.url = "http://127.0.0.1:0"

    def play(self, *replies, switches=()):
        """Starts over with these replies and an empty log."""
        self.close()
        self.script.write_text(json.dumps(replies))
        self.log.write_text("")
        flags = ["--script", self.script, "--log", self.log, "--key", self.key, *switches]
        port = self.url.rpartition(":")[2]
        self.process = self.popen(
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
