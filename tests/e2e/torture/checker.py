"""Judges a finished run by the executors' own ledger, the public API, /proc and the file system."""

import contextlib
import hashlib
import signal
from collections import Counter
from pathlib import Path

import grpc
from api import Reason, State, messages
from harness import wait_until

from torture import jobs
from torture.client import describe, retry


def outcome_of(session):
    state = State.Name(session.state).removeprefix("SESSION_STATE_")
    return state, Reason.Name(session.exit_reason).removeprefix("EXIT_REASON_")


def check(node, client, histories):
    """Returns every broken promise. Needs a daemon with no crash plan, and stops it."""
    violations = check_sessions(node, client, histories, node.perch.work)
    violations += check_leftovers(node, histories)
    return violations + node.surprises


def check_sessions(node, client, histories, directory):
    """Of `node` it asks only whether a keeper could have died. The jobs ran in `directory`."""
    launches = Counter(jobs.launches(directory))
    violations = [
        f"{history.job.key}: {violation}"
        for history in histories
        for violation in _check_key(node, client, history, launches[history.job.key])
    ]
    return violations + _check_listing(client, histories)


def _check_key(node, client, history, launches):
    yield from history.errors
    if launches > 1:
        yield f"launched {launches} times"
    if len(set(history.ids)) > 1:
        yield f"named more than one session: {sorted(set(history.ids))}"
    if history.result is None:
        yield "never ended"
        return
    try:
        request = messages.GetSessionRequest(key=history.job.key)
        session = client.call(client.api.sessions.GetSession, request).session
        if session != history.result:
            yield f"its result changed, from {outcome_of(history.result)} to {outcome_of(session)}"
        yield from _check_outcome(node, history, session, launches)
        yield from _check_output(client, history, session, jobs.STDOUT)
        yield from _check_output(client, history, session, jobs.STDERR)
    except grpc.RpcError as error:
        yield f"its result cannot be read: {describe(error)}"


def _ran_to_its_end(session):
    return outcome_of(session)[1] in ("COMPLETED", "NON_ZERO_EXIT")


def _check_outcome(node, history, session, launches):
    job = history.job
    outcome = outcome_of(session)
    allowed = [("FAILED", "NON_ZERO_EXIT") if job.exit_code else ("SUCCEEDED", "COMPLETED")]
    if history.cancel_sent:
        allowed.append(("CANCELLED", "CANCELLED"))
    if node.keeper_could_have_died(session.id, history.start, history.end):
        allowed += [("LOST", "KEEPER_LOST"), ("BLOCKED", "LAUNCH_FAILED")]
    if outcome not in allowed:
        yield f"ended as {outcome}, which nothing explains: {session.exit_detail}"
    if _ran_to_its_end(session) and (launches, session.exit_code) != (1, job.exit_code):
        yield f"ended as {outcome} with code {session.exit_code} after {launches} launches"
    if launches and not session.launched:
        yield "ran, and is reported as never launched"
    # A retry can resubmit a session that was BLOCKED before any watcher saw it so.
    may_block = job.word or node.keeper_could_have_died(session.id, history.start, history.end)
    if history.created > 1 and not may_block:
        yield f"was created {history.created} times"


def _check_output(client, history, session, stream):
    name = "stdout" if stream == jobs.STDOUT else "stderr"
    artifact = getattr(session, name)
    stored = retry(lambda: client.api.read(artifact)) if session.launched else b""
    digest = hashlib.sha256(stored).hexdigest()
    if session.launched and (artifact.size, artifact.sha256) != (len(stored), digest):
        yield f"{name} does not match the size and hash in its result"

    printed = history.job.output(stream)
    if stored != (printed if _ran_to_its_end(session) else printed[: len(stored)]):
        yield f"{name} holds {len(stored)} bytes that are not the {len(printed)} printed"

    watched = history.watched[stream]
    if watched.jumps:
        yield f"the watch of {name} has gaps or repeats: {watched.jumps}"
    if watched.hash.hexdigest() != digest:
        yield f"the {watched.size} bytes served of {name} are not the {len(stored)} stored"


def _check_listing(client, histories):
    """Finds sessions that no client was told about."""
    listed = Counter()
    token = ""
    while True:
        request = messages.ListSessionsRequest(page_size=1000, page_token=token)
        page = client.call(client.api.sessions.ListSessions, request)
        listed.update(session.key for session in page.sessions)
        if not (token := page.next_page_token):
            break
    keys = [history.job.key for history in histories]
    return [f"{key}: is listed {listed[key]} times" for key in keys if listed[key] != 1]


def check_leftovers(node, histories):
    """Stops the daemon."""
    ended = {history.result.id for history in histories if history.result}
    # Only the removal of a launched session's directory comes after its result.
    launched = {h.result.id for h in histories if h.result and h.result.launched}
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not launched & {path.name for path in node.sessions.iterdir()})
    node.end_daemon(signal.SIGTERM)

    for pid in node.processes():
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
            yield f"process {pid} is left: {command[:80]}"
    for path in [*node.sessions.iterdir(), *node.cgroups(ended)]:
        yield f"{path} is left"
