"""One home's daemon and processes, and a record of the harm that was done to them."""

import contextlib
import hashlib
import math
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE, is_running, wait_until

from torture import jobs
from torture.crash_plan import CLUSTER_POINTS, DAEMON_POINTS, CrashPlan


@dataclass
class Life:
    """One daemon, from its start to the next one's."""

    pid: int
    plan: CrashPlan | None
    start: float
    end: float = math.inf


def stat_fields(pid):
    """The fields of /proc/PID/stat, from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Node:
    def __init__(self, perch, cgroup="auto", max_running=6):
        self.perch = perch
        self.sessions = perch.home / "sessions"
        self.log = perch.root / "daemon.log"
        # Added to each daemon's environment.
        self.variables = {}
        self.daemon = None
        self.lives = []
        self.killed_keepers = set()
        self.power_losses = []
        # Daemons that ended in a way that no fault explains.
        self.surprises = []
        jobs.prepare(perch.work)
        perch.configure(
            {
                "limits": {"cgroup": cgroup, "stop_grace": "50ms"},
                "queue": {"max_running": max_running},
            }
        )

    @property
    def plan(self):
        return self.lives[-1].plan

    def start(self, plan=None):
        """Does not wait for the daemon to serve, so that faults reach its recovery too."""
        now = time.monotonic()
        variables = {**self.variables, **(plan.variables() if plan else {})}
        with self.log.open("ab") as log:
            self.daemon = self.perch.popen("serve", env=variables, stdout=log, stderr=log)
        if self.lives:
            self.lives[-1].end = now
        self.lives.append(Life(self.daemon.pid, plan, now))

    def end_daemon(self, signal_number=None):
        """Waits for the daemon's end. Returns whether a crash point, not the signal, ended it."""
        unprompted = signal_number is None or self.daemon.poll() is not None
        if not unprompted:
            self.daemon.send_signal(signal_number)
        code = self.daemon.wait(DEADLINE)
        if not unprompted and code in (0, -signal_number):
            return False
        if (
            code == -signal.SIGKILL
            and self.plan
            and self.plan.point in DAEMON_POINTS + CLUSTER_POINTS
        ):
            return True
        last_words = self.log.read_text(errors="replace").splitlines()[-3:]
        self.surprises.append(f"daemon {self.daemon.pid} ended with {code}: {last_words}")
        return False

    def keepers(self):
        """Maps pids to session ids."""
        pids = self.perch.keepers()
        found = {}
        for pid in pids:
            with contextlib.suppress(OSError, IndexError):
                # Until its exec, an executor has its keeper's command line.
                parent = int(stat_fields(pid)[1])
                directory = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1]
                if parent not in pids and Path(directory).parent == self.sessions:
                    found[pid] = Path(directory).name
        return found

    def kill_keepers(self, keepers):
        """Returns how many of `keepers` were still there to kill."""
        self.killed_keepers.update(keepers.values())
        killed = [pid for pid in keepers if self.signal(pid, signal.SIGKILL)]
        wait_until(lambda: not any(map(is_running, killed)), "the end of the killed keepers")
        return len(killed)

    def keeper_could_have_died(self, session_id, start, end):
        """Whether any fault between the two times can have ended the session's keeper."""
        return (
            session_id in self.killed_keepers
            or any(off <= end and start <= on for off, on in self.power_losses)
            or any(
                life.plan.kills_keeper_of(session_id)
                for life in self.lives
                if life.plan and life.start <= end and start <= life.end
            )
        )

    def owns(self, pid):
        """Every process of the home works in its directory, or has its HOME."""
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == str(self.perch.work):
                return True
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            return os.fsencode(f"HOME={self.perch.env['HOME']}") in variables
        return False

    def processes(self):
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and self.owns(name)]

    def signal(self, pid, signal_number):
        """Signals `pid` only if it still names a process of this home."""
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            descriptor = os.pidfd_open(pid)
            stack.callback(os.close, descriptor)
            if self.owns(pid):
                signal.pidfd_send_signal(descriptor, signal_number)
                return True
        return False

    def kill_everything(self):
        """Stops every process before it kills any, so that none reacts to another's end."""
        doomed = set()
        while fresh := set(self.processes()) - doomed:
            for pid in fresh:
                self.signal(pid, signal.SIGSTOP)
            doomed |= fresh

        def kill_the_rest():
            for pid in self.processes():
                self.signal(pid, signal.SIGKILL)
            return not self.processes() and not any(map(is_running, doomed))

        wait_until(kill_the_rest, "the end of every process")
        if self.daemon:
            self.daemon.wait(DEADLINE)

    def cgroups(self, session_ids):
        """The cgroups that exist of these sessions, and of the daemons' probe."""
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = next((line[4:] for line in lines if line.startswith("0::")), "")
        names = {f"perch-{session_id}" for session_id in session_ids}
        names.add("perch-probe-" + hashlib.sha256(bytes(self.perch.home)).hexdigest()[:16])
        parents = [Path(mount, own) for mount in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")]
        return [path for parent in parents for path in parent.glob("perch-*") if path.name in names]

    def close(self, histories):
        """Leaves nothing behind, even after a run that failed."""
        self.kill_everything()
        session_ids = {path.name for path in self.sessions.glob("*")}
        for cgroup in self.cgroups(session_ids.union(*(history.ids for history in histories))):
            with contextlib.suppress(OSError):
                cgroup.rmdir()
