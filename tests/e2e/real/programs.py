"""The real programs under test, and a perch that runs one of them against a scripted model."""

import json
import os
import socket
from pathlib import Path

from harness import Perch
from scripted import KEY_VARIABLES, KEYS, PROVIDERS, Provider


def installed(variable, name=""):
    """The program at the path in `variable`, or called `name` in that directory."""
    assert os.environ.get(variable), f"{variable} is not set: run ./dev test-real"
    path = Path(os.environ[variable], name).absolute()
    assert path.is_file() and os.access(path, os.X_OK), f"{path} is missing: run ./dev test-real"
    return path


def require_loopback_only():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], f"the network has {interfaces}: run ./dev test-real"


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
