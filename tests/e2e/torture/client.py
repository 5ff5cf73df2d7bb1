"""An orchestrator that repeats itself, hangs up, and carries on through every outage."""

import contextlib
import random
import threading
import time

import grpc
from api import Api, Reason, State, messages
from harness import DEADLINE

# isort: split
from perch.v1 import daemon_service_pb2

# A daemon that stops gracefully cancels the calls that are still open.
OUTAGES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
# A channel with no waiting call notices a new daemon only every five seconds.
PATIENTLY = {"timeout": DEADLINE, "wait_for_ready": True}
UNFINISHED = (
    State.SESSION_STATE_QUEUED,
    State.SESSION_STATE_STARTING,
    State.SESSION_STATE_RUNNING,
    State.SESSION_STATE_UNREACHABLE,
)


def retry(call):
    """Repeats `call` while the daemon is away."""
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() not in OUTAGES or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def describe(error):
    return f"{error.code().name}: {error.details()}"


@contextlib.contextmanager
def noting_errors(history, what):
    try:
        yield
    except grpc.RpcError as error:
        history.errors.append(f"{what} failed with {describe(error)}")


class Client:
    def __init__(self, perch):
        self.api = Api(perch)

    def close(self):
        self.api.channel.close()

    def call(self, method, request):
        return retry(lambda: method(request, **PATIENTLY))

    def status(self):
        return self.call(self.api.daemon.GetStatus, daemon_service_pb2.GetStatusRequest())

    def containment(self):
        return daemon_service_pb2.Containment.Name(self.status().containment)

    def pause_queue(self):
        request = daemon_service_pb2.SetQueueModeRequest(mode="QUEUE_MODE_PAUSED")
        self.call(self.api.daemon.SetQueueMode, request)

    def request(self, job):
        return self.api.request(
            key=job.key,
            command={"argv": ["sh", "-c", job.script()]},
            environment={"variables": {"WORD": job.word}} if job.word else None,
        )

    def submit(self, history):
        retry(lambda: self.submit_once(history))

    def submit_once(self, history):
        """Sends all copies of the request at once, and raises unless all are acknowledged."""
        request = self.request(history.job)
        start = self.api.sessions.StartSession
        calls = [start.future(request, **PATIENTLY) for _ in range(history.job.copies)]
        for reply in [call.result() for call in calls if call.exception() is None]:
            history.ids.append(reply.session.id)
            history.created += reply.created
        for call in calls:
            call.result()

    def cancel_once(self, history):
        history.cancel_sent = True
        request = messages.CancelSessionRequest(id=history.ids[0])
        self.api.sessions.CancelSession(request, **PATIENTLY)

    def cancel(self, history):
        with noting_errors(history, "a cancel"):
            try:
                retry(lambda: self.cancel_once(history))
            except grpc.RpcError as error:
                # It had ended already.
                if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                    raise

    def watch(self, history, hang_up=lambda: False):
        """Goes on from the cursor. Returns the ended session, or None once `hang_up` says so."""

        def follow():
            request = messages.WatchSessionRequest(id=history.ids[0], cursor=history.cursor)
            stream = self.api.sessions.WatchSession(request, **PATIENTLY)
            for response in stream:
                if response.HasField("event"):
                    output = response.event.output
                    history.watched[output.stream].add(output.offset, output.data)
                elif response.session.state not in UNFINISHED:
                    # The cursor stays before the end, which a resubmitted session reaches again.
                    return response.session
                elif response.session.state == State.SESSION_STATE_UNREACHABLE:
                    history.was_unreachable = True
                history.cursor = response.cursor
                if hang_up():
                    stream.cancel()
                    return None
            raise AssertionError(f"the watch of {history.job.key} ended before its session")

        return retry(follow)

    def finish(self, history):
        """Sees the key through to its result, and sends it again if its environment is lost."""
        job = history.job
        rng = random.Random(job.script())
        with noting_errors(history, "a start or a watch"):
            while history.result is None:
                self.submit(history)
                with self._cancelling(history):
                    while not (session := self.watch(history, lambda: rng.random() < 0.2)):
                        pass
                # A crash point that picks this session's keeper picks it every time.
                if session.exit_reason == Reason.EXIT_REASON_ENVIRONMENT_LOST and job.word:
                    history.blocked += 1
                else:
                    history.result = session
            if history.result.state != State.SESSION_STATE_BLOCKED:
                self.submit(history)
        history.end = time.monotonic()

    @contextlib.contextmanager
    def _cancelling(self, history):
        if history.job.cancel_after is None:
            yield
            return
        timer = threading.Timer(history.job.cancel_after, self.cancel, [history])
        timer.start()
        try:
            yield
        finally:
            timer.join()
