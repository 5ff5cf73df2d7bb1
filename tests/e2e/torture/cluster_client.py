"""Two orchestrators that send each key at once, to two nodes, and follow it through any node."""

import random
import threading
import time
from collections import Counter

import grpc
from api import Api
from harness import DEADLINE

from torture.client import OUTAGES, Client

# A call that is given up on may still be carried out, as by a node that wakes from a pause.
IMPATIENTLY = {"timeout": 1.5, "wait_for_ready": True}


def cause_of(error):
    return dict(error.trailing_metadata() or ()).get("perch-error", error.code().name)


class ClusterClient(Client):
    def __init__(self, nodes, directory, seed):
        self.apis = [Api(node) for node in nodes]
        for api in self.apis:
            api.work = str(directory)
        self.seed = seed
        # Starts that had to be sent again, by their cause.
        self.retries = Counter()
        self._lock = threading.Lock()

    @property
    def api(self):
        return random.choice(self.apis)

    def close(self):
        for api in self.apis:
            api.channel.close()

    def submit(self, history):
        """Returns once both callers have an acknowledgement. Each may turn to another node."""
        rng = random.Random(f"{self.seed}/{history.job.key}/{len(history.ids)}")
        request = self.request(history.job)
        deadline = time.monotonic() + DEADLINE
        callers = rng.sample(self.apis, 2)
        while callers:
            calls = [api.sessions.StartSession.future(request, **IMPATIENTLY) for api in callers]
            for reply in [call.result() for call in calls if call.exception() is None]:
                history.ids.append(reply.session.id)
                history.created += reply.created
            failed = [pair for pair in zip(callers, calls, strict=True) if pair[1].exception()]
            for _, call in failed:
                may_retry = call.code() in (*OUTAGES, grpc.StatusCode.DEADLINE_EXCEEDED)
                if not may_retry or time.monotonic() > deadline:
                    call.result()
                with self._lock:
                    self.retries[cause_of(call)] += 1
            callers = [rng.choice([api, *self.apis]) for api, _ in failed]
            if callers:
                time.sleep(rng.uniform(0.02, 0.4))
