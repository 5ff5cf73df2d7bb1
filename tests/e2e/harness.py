"""Drives the programs in $PERCH_TEST_BIN (default: build/bin) from outside, as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(os.environ.get("PERCH_TEST_BIN", Path(__file__).parents[2] / "build/bin")).resolve()
STUBS = BIN.parent / "tests/python"
FAKE_AGENT = BIN / "perch-fake-agent"
AGENTS = ["claude", "codex", "opencode"]
SANITIZER_VARIABLES = ["ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"]
# How long a condition may take before the test fails. No test asserts on time.
IS_SANITIZED = any(name in os.environ for name in SANITIZER_VARIABLES)
DEADLINE = 300 if IS_SANITIZED else 90

sys.path.insert(0, str(STUBS))


def wait_until(condition, what="the condition"):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} never held"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def read_pid(path):
    """Waits for a process to write its pid to `path`."""
    return int(wait_until(lambda: path.exists() and path.read_text().strip(), f"a pid in {path}"))


def kill_and_wait(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid), f"the end of {pid}")


def processes_with(part, matches):
    """The pids whose /proc file `part`, split at NULs, satisfies `matches`."""
    found = []
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if entry.name.isdigit() and matches((entry / part).read_bytes().split(b"\0")):
                found.append(int(entry.name))
    return found


def script(*steps):
    """A prompt that scripts the fake agent."""
    return json.dumps(list(steps))


def gate(path):
    """A shell command that waits until `path` exists."""
    return f"while [ ! -e '{path}' ]; do sleep 0.02; done"


def outcome(session):
    """The state and the reason, without their enum prefixes."""
    return (
        session["state"].removeprefix("SESSION_STATE_"),
        session["exit_reason"].removeprefix("EXIT_REASON_"),
    )


def tokens(session):
    buckets = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
    return [int(session["usage"][bucket]) for bucket in buckets]


def to_toml(tables):
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in tables.items()
    )


class Perch:
    """One throw-away home, whose agents are the fake agent unless configured otherwise."""

    def __init__(self, root, home=None):
        self.root = root
        self.home = home or root / "home"
        self.work = root / "work"
        for directory in (self.home, self.work, root / "user", root / "tmp"):
            directory.mkdir(parents=True, exist_ok=True)
        self.record = root / "launches.jsonl"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "TMPDIR": str(root / "tmp"),
            "PERCH_HOME": str(self.home),
            "PERCH_FAKE_RECORD": str(self.record),
            **{name: os.environ[name] for name in SANITIZER_VARIABLES if name in os.environ},
        }
        self.tables = {f"agents.{agent}": {"binary": str(FAKE_AGENT)} for agent in AGENTS}
        self.configure({"limits": {"stop_grace": "200ms"}, "queue": {"backoff": 0}})
        self.configure({"http": {"listen": "127.0.0.1:0"}})

    def configure(self, tables):
        """Merges `tables` into config.toml, for the next daemon."""
        for name, keys in tables.items():
            self.tables.setdefault(name, {}).update(keys)
        (self.home / "config.toml").write_text(to_toml(self.tables))

    def popen(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [BIN / "perch", *arguments],
            env={**self.env, **(env or {})},
            **{"cwd": self.work, **pipes, **options},
        )

    def call(self, *arguments, stdin=b"", **options):
        process = self.popen(*arguments, stdin=subprocess.PIPE, **options)
        try:
            # One command may be a whole bench, of hundreds of sessions.
            out, err = process.communicate(stdin, timeout=4 * DEADLINE)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def ok(self, *arguments, **options):
        result = self.call(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def error(self, *arguments, **options):
        """The message of a command that must be refused."""
        result = self.call(*arguments, **options)
        assert result.returncode > 1, (result.returncode, result.stdout)
        return result.stderr.decode()

    def json(self, *arguments, **options):
        result = self.call("--json", *arguments, **options)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout)

    def run(self, *arguments, **options):
        return self.json("run", *arguments, **options)

    def sh(self, command, *flags, **options):
        return self.run(*flags, "--", "sh", "-c", command, **options)

    def start(self, *arguments, **options):
        return self.run("--detach", *arguments, **options)["id"]

    def show(self, session_id):
        return self.json("show", session_id)

    def wait(self, session_id):
        return self.json("wait", session_id)

    def await_state(self, session_id, state):
        wanted = f"SESSION_STATE_{state}"
        wait_until(lambda: self.show(session_id)["state"] == wanted, f"{session_id} in {state}")

    def waits_for(self, session_id):
        """Why the session is queued, or UNSPECIFIED if it is not."""
        return self.show(session_id)["queue_reason"].removeprefix("QUEUE_REASON_")

    def cat(self, artifact):
        return self.ok("cat", artifact["ref"])

    def launches(self):
        """What the fake agent recorded, once for each launch."""
        lines = self.record.read_text().splitlines() if self.record.exists() else []
        return [json.loads(line) for line in lines]

    def daemon_pid(self):
        return self.json("status")["pid"]

    def kill_daemon(self):
        kill_and_wait(self.daemon_pid())

    def keepers(self, session_id=""):
        directory = os.fsencode(f"{self.home}/sessions/{session_id}")
        return processes_with(
            "cmdline",
            lambda argv: argv[0].endswith(b"/perch-keeper") and argv[1].startswith(directory),
        )

    def processes(self):
        """Everything that this home started, and its clients."""
        entry = os.fsencode(f"PERCH_HOME={self.home}")
        return processes_with("environ", lambda variables: entry in variables)

    def close(self):
        """Ends every process of this home. Keepers get to sweep up, and so remove their cgroups."""
        keepers = self.keepers()
        for pid in set(self.processes()) - set(keepers):
            kill_and_wait(pid)
        for pid in self.keepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        try:
            wait_until(lambda: not self.keepers(), "the end of every keeper")
        finally:
            for pid in self.processes():
                kill_and_wait(pid)
