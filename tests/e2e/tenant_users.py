"""A daemon whose tenants have Unix users, which exist only in its own mount namespace."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import AGENTS, BIN, DEADLINE, wait_until

UIDS = {"service": 61000, "red": 61001, "blue": 61002}
CREW_GID = 61010
CAPABILITIES = ["setuid", "setgid", "kill"]


def become(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


@functools.cache
def can_make_users():
    probe = ["unshare", "--mount", *become(CREW_GID), "true"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


class Machine:
    """The tenants red and blue have users of those names. The home's parent is the daemon's alone.

    The daemon is root, or else the user `service` with `capabilities`.
    """

    def __init__(self, perch, capabilities=None):
        if not can_make_users():
            pytest.skip("blocked: needs root, or `unshare --map-auto --map-root-user`")
        self.perch = perch
        self.capabilities = capabilities
        self.uid = 0 if capabilities is None else UIDS["service"]
        self.daemon = None
        self.mounts = {perch.root / name: Path("/etc", name) for name in ("passwd", "group")}
        self.bin = self.expose(BIN)
        perch.root.chmod(0o755)
        perch.home = perch.root / "private/home"
        perch.env["PERCH_HOME"] = str(perch.home)
        # The tests' own PATH may lead where these users cannot go.
        perch.env["PATH"] = "/usr/local/bin:/usr/bin:/bin:/usr/sbin"
        del perch.env["PERCH_FAKE_RECORD"]
        for directory in (perch.home.parent, perch.home):
            self.make_private(directory, self.uid)
        accounts = {"root": 0, **UIDS}
        for name, uid in accounts.items():
            self.make_private(self.home(name), uid)
        (perch.root / "passwd").write_text(
            "".join(f"{n}:x:{i}:{i}::{self.home(n)}:/bin/sh\n" for n, i in accounts.items())
        )
        (perch.root / "group").write_text(f"crew:x:{CREW_GID}:red\n")
        fake_agent = {"binary": str(self.bin / "perch-fake-agent")}
        perch.configure({f"agents.{agent}": fake_agent for agent in AGENTS})
        perch.configure({f"tenants.{name}": {"user": name} for name in ("red", "blue")})

    def home(self, name):
        return self.perch.root / name

    @staticmethod
    def make_private(directory, uid):
        directory.mkdir(mode=0o700)
        os.chown(directory, uid, uid)

    def expose(self, directory):
        """Where every user finds `directory`, whoever may enter its parents."""
        place = self.perch.root / f"mount-{len(self.mounts)}" / directory.name
        place.mkdir(parents=True)
        self.mounts[directory] = place
        return place

    def serve(self):
        command = [self.bin / "perch", "serve"]
        if self.capabilities is not None:
            listed = ",".join(["-all", *(f"+{name}" for name in self.capabilities)])
            sets = [f"--{name}={listed}" for name in ("inh-caps", "ambient-caps", "bounding-set")]
            command = [*become(self.uid), *sets, *command]
        steps = [["mount", "--bind", source, place] for source, place in self.mounts.items()]
        line = " && ".join(shlex.join(map(str, step)) for step in [*steps, ["exec", *command]])
        log = self.perch.root / "serve.log"
        with log.open("w") as file:
            self.daemon = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", line], env=self.perch.env, cwd="/", stderr=file
            )
        wait_until(lambda: "serving" in log.read_text() or self.daemon.poll(), "the daemon")
        assert self.daemon.poll() is None, log.read_text()
        return self

    def kill_daemon(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()

    def shell(self, name, command):
        """Runs `command` as that user, in its home and outside perch."""
        variables = {"PATH": self.perch.env["PATH"], "HOME": str(self.home(name))}
        return subprocess.check_output(
            [*become(UIDS[name]), "sh", "-ec", command],
            cwd=self.home(name),
            env=variables,
            text=True,
            timeout=DEADLINE,
        )

    def run(self, tenant, *arguments, **options):
        """A session of that tenant, in its user's home."""
        directory = self.home(tenant) if tenant in UIDS else self.perch.work
        return self.json(tenant, "run", *arguments, cwd=directory, **options)

    def sh(self, tenant, command, *flags):
        return self.run(tenant, *flags, "--", "sh", "-c", command)

    def json(self, tenant, *arguments, **options):
        return self.perch.json("--tenant", tenant, *arguments, **options)

    def text(self, session, artifact=None):
        ref = (artifact or session["stdout"])["ref"]
        return self.perch.ok("--tenant", session["tenant"], "cat", ref).decode()

    def make_repository(self, name):
        """Makes that user's home a repository."""
        self.shell(
            name,
            "git init -q . && echo old > a && printf '*.log\\n.*/\\n' > .gitignore && git add ."
            " && git config user.name test && git config user.email test@example.com"
            " && git commit -qm first",
        )
