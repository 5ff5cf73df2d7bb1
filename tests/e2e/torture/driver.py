"""A seeded run. The seed fixes the jobs and the draws of faults; the scheduler is the kernel's."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from torture import jobs
from torture.checker import check, outcome_of
from torture.client import Client
from torture.crash_plan import DAEMON_POINTS, KEEPER_POINTS, CrashPlan
from torture.disk import Disk
from torture.history import History
from torture.node import Node

FAULTS = ("daemon", "keeper", "both", "restart", "power")
# More than the sessions that may run, so that there is always a queue.
CLIENTS = 16
MAX_RUNNING = 10


@dataclass(frozen=True)
class Options:
    sessions: int = 500
    kills: int = 50
    seed: int = 1
    cgroup: str = "auto"
    # Keepers' crash points are armed only with "keeper". With "power", each one is a power loss.
    faults: tuple[str, ...] = ("daemon", "keeper", "both", "restart")
    # Breaks the protocol from outside, to show that the checker notices.
    remove_markers: bool = False


def tally(counts):
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


@dataclass
class Report:
    options: Options
    seconds: float
    containment: str
    kills: Counter
    restarts: int
    histories: list[History]
    launches: int
    violations: list[str]

    def outcomes(self):
        return Counter(outcome_of(h.result)[0] for h in self.histories if h.result)

    def __str__(self):
        count = len(self.histories)
        served = sum(stream.size for h in self.histories for stream in h.watched.values())
        return "\n".join(
            [
                f"seed        {self.options.seed}, {self.containment}",
                f"sessions    {count} in {self.seconds:.0f} s, {count / self.seconds:.1f} a second",
                f"outcomes    {tally(self.outcomes())}",
                f"launches    {self.launches}",
                f"resubmitted {sum(h.blocked for h in self.histories)} after BLOCKED",
                f"watched     {served} bytes",
                f"kills       {self.kills.total()}: {tally(self.kills)}",
                f"restarts    {self.restarts} graceful",
                f"violations  {len(self.violations)}",
                *(f"  {violation}" for violation in self.violations),
            ]
        )


class Driver:
    """Keeps sessions and kills in step, so that the kills spread over the run on any machine."""

    def __init__(self, perch, options):
        self.options = options
        self.rng = random.Random(f"{options.seed}/faults")
        has_power_loss = "power" in options.faults
        # A real power loss takes the cgroups with it, and this one would not.
        self.node = Node(perch, "off" if has_power_loss else options.cgroup, MAX_RUNNING)
        self.disk = Disk(self.node) if has_power_loss else None
        self.client = Client(perch)
        self.histories = []
        # Faults that ended a process with SIGKILL. Killing several at once counts once.
        self.kills = Counter()
        self.restarts = 0

    def run(self):
        began = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            try:
                self.node.start()
                containment = self.client.containment()
                self._torture(pool, "CGROUP" in containment)
                seconds = time.monotonic() - began
                # The checker reads what a new daemon finds on the disk.
                self._inject("power" if self.disk else "restart", last=True)
                violations = check(self.node, self.client, self.histories)
            finally:
                self.client.close()
                self.node.close(self.histories)
        launches = len(jobs.launches(self.node.perch.work))
        return Report(
            self.options,
            seconds,
            containment,
            self.kills,
            self.restarts,
            self.histories,
            launches,
            violations,
        )

    def _torture(self, pool, has_cgroup):
        calls = []
        while calls or len(self.histories) < self.options.sessions or self._kills_due() > 0:
            for call in [call for call in calls if call.done()]:
                call.result()
                calls.remove(call)
            if self.disk and self.disk.is_off():
                self.disk.lose_power()
                # It may be the point of an earlier daemon's keeper, so the plan does not name it.
                self.kills["power at a crash point"] += 1
                self._start_daemon()
            elif self.node.daemon.poll() is not None and not (self.disk and self.disk.is_off()):
                self._end_daemon(None)
                self._start_daemon()
            elif self._kills_due() > 0:
                time.sleep(self.rng.expovariate(20))
                self._inject(self.rng.choice(self.options.faults))
            elif len(calls) < CLIENTS and len(self.histories) < self.options.sessions:
                job = jobs.random_job(self.options.seed, len(self.histories), has_cgroup)
                self.histories.append(History(job))
                calls.append(pool.submit(self.client.finish, self.histories[-1]))
            else:
                time.sleep(0.003)
            assert len(self.node.surprises) < 20, self.node.surprises

    def _kills_due(self):
        share = len(self.histories) * self.options.kills // self.options.sessions
        return share - self.kills.total()

    def _inject(self, fault, last=False):
        if fault == "keeper":
            self.kills["keeper"] += self._kill_keepers(1)
            return
        if fault == "power" or (self.disk and self.disk.is_off()):
            self.disk.lose_power()
            self.kills["power"] += 1
        elif fault == "restart":
            self._end_daemon(signal.SIGTERM)
        else:
            self._end_daemon(signal.SIGKILL, fault)
        if last:
            self.node.start()
        else:
            self._start_daemon()

    def _end_daemon(self, signal_number, fault="daemon"):
        if self.node.end_daemon(signal_number):
            self.kills[self.node.plan.point] += 1
        elif signal_number == signal.SIGTERM:
            self.restarts += 1
        elif fault == "both" and self._kill_keepers(self.rng.choice([1, 2, 3, CLIENTS])):
            self.kills["both"] += 1
        elif signal_number:
            self.kills["daemon"] += 1

    def _kill_keepers(self, most):
        keepers = sorted(self.node.keepers().items())
        return self.node.kill_keepers(dict(self.rng.sample(keepers, min(most, len(keepers)))))

    def _start_daemon(self):
        if self.disk and self.disk.is_off():
            self.disk.lose_power()
        if self.options.remove_markers:
            self.node.kill_keepers(self.node.keepers())
            for marker in self.node.sessions.glob("*/started"):
                marker.unlink()
        self.node.start(self._fresh_plan())

    def _fresh_plan(self):
        if self._kills_due() < 0 or self.rng.random() < 0.3:
            return None
        points = DAEMON_POINTS + (KEEPER_POINTS if "keeper" in self.options.faults else [])
        point = self.rng.choice(points)
        # Few sessions are cancelled.
        one_in = 1 if point == "daemon.after_cancel" else self.rng.randint(3, 10)
        return CrashPlan(point, one_in, self.rng.getrandbits(32))
