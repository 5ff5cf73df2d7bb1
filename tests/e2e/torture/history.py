"""What a client sent and saw under one key."""

import hashlib
import math
import time

from torture.jobs import STDERR, STDOUT


class Watched:
    """One stream as a watcher received it, over all of its reconnections."""

    def __init__(self):
        self.size = 0
        self.hash = hashlib.sha256()
        # (The offset that was due, the offset that came), wherever they differ.
        self.jumps = []

    def add(self, offset, data):
        if offset != self.size:
            self.jumps.append((self.size, offset))
        self.size += len(data)
        self.hash.update(data)


class History:
    def __init__(self, job):
        self.job = job
        self.start = time.monotonic()
        self.end = math.inf
        # The session's id in every acknowledgement.
        self.ids = []
        # How many acknowledgements said `created`, and how often the session was seen BLOCKED.
        self.created = 0
        self.blocked = 0
        self.cancel_sent = False
        self.was_unreachable = False
        self.cursor = ""
        self.watched = {STDOUT: Watched(), STDERR: Watched()}
        # The session as it was first seen to have ended for good.
        self.result = None
        # Calls that failed in a way that no retry is meant to mend.
        self.errors = []
