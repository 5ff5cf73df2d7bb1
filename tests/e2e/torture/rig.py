"""The parts of a run, for tests that choose each fault themselves."""

import contextlib

import grpc
from harness import gate, wait_until

from torture import jobs
from torture.checker import check, outcome_of
from torture.client import Client
from torture.history import History
from torture.node import Node


class Rig:
    def __init__(self, perch, cgroup):
        self.node = Node(perch, cgroup)
        self.client = Client(perch)
        self.histories = []
        self.gate = perch.work / "gate"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.node.close(self.histories)

    def add(self, key, gated=False, **fields):
        """A job in two parts. If `gated`, the second waits for `open_gate`."""
        job = jobs.two_part_job(key, gate(self.gate) if gated else "", **fields)
        self.histories.append(History(job))
        return self.histories[-1]

    def run_into(self, plan, **fields):
        """Starts a daemon with `plan`, and a session that is on its way to the plan's point."""
        cancelled = plan.point == "daemon.after_cancel"
        history = self.add("key", gated=cancelled, **fields)
        self.node.start(plan)
        self.send_into_crash(history)
        if cancelled:
            self.watch_first_part(history)
            with contextlib.suppress(grpc.RpcError):
                self.client.cancel_once(history)
        return history

    def send_into_crash(self, history):
        """Sends the request once, to a daemon that may crash before it replies."""
        with contextlib.suppress(grpc.RpcError):
            self.client.submit_once(history)

    def open_gate(self):
        self.gate.touch()

    def launches(self, history):
        return jobs.launches(self.node.perch.work).count(history.job.key)

    def await_launch(self, history):
        wait_until(lambda: self.launches(history), "the launch")

    def watch_first_part(self, history):
        streams = history.watched.values()
        self.client.watch(history, lambda: sum(s.size for s in streams) > jobs.LARGE + 99)

    def finish(self, history):
        """Returns the session's state."""
        self.client.finish(history)
        return outcome_of(history.result)[0] if history.result else None

    def violations(self):
        return check(self.node, self.client, self.histories)
