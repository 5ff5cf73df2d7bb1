"""Each benchmark yields rows of (label, value, unit, upper limit or None)."""

import json
import os
import re
import subprocess
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from api import Api, State, messages
from harness import BIN, DEADLINE, Perch, wait_until

TOOLS = BIN.parent / "tests"
MIB = 1 << 20


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def pss(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"^Pss:\s+(\d+)", rollup, re.MULTILINE)[1]) << 10


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def pueue_milliseconds(perch, rounds):
    """Between pueue's own records of enqueueing and of the end, so its client costs nothing."""
    directory = Path(os.environ["PERCH_BENCH_PUEUE"])
    env = {**perch.env, "XDG_RUNTIME_DIR": str(perch.root / "tmp")}

    def pueue(*arguments):
        return subprocess.run([directory / "pueue", *arguments], env=env, capture_output=True)

    daemon = subprocess.Popen([directory / "pueued"], env=env, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: pueue("status").returncode == 0, "pueue's daemon")
        times = []
        for _ in range(rounds):
            pueue("add", "--immediate", "--", "/bin/true").check_returncode()
            done = wait_until(
                lambda: json.loads(pueue("status", "--json").stdout)["tasks"]["0"]["status"].get(
                    "Done"
                )
            )
            start, end = (datetime.fromisoformat(done[name]) for name in ("enqueued_at", "end"))
            times.append((end - start).total_seconds() * 1000)
            pueue("clean").check_returncode()
        return median(times)
    finally:
        daemon.terminate()
        daemon.wait(DEADLINE)


def start_latency(perch):
    perch.ok("status")
    command = [TOOLS / "bench-latency", perch.home / "perch.sock", perch.work, "500"]
    times = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    pueue = pueue_milliseconds(perch, 30)
    yield "/bin/true, start to terminal state", times["perch"], "ms", None
    yield "floor", times["floor"], "ms", None
    for part in ("rpc", "spawns", "syncs"):
        yield f"  {part}", times[part], "ms", None
    yield "pueue", pueue, "ms", None
    yield "perch / floor", times["perch"] / times["floor"], "x", 2
    yield "perch / pueue", times["perch"] / pueue, "x", 1


def many_sessions(perch):
    count = 1000
    perch.configure({"queue": {"max_running": count}})
    daemon = perch.daemon_pid()
    api = Api(perch)
    sessions = [api.sh("echo up; exec sleep 3000") for _ in range(count)]

    def await_output():
        """A daemon serves a session's output only once it has heard from its keeper."""
        for watch in [api.watch(session) for session in sessions]:
            next(response for response in watch if response.HasField("event"))
            watch.cancel()

    await_output()
    requests = [messages.WaitSessionRequest(id=session.id) for session in sessions]
    waits = [api.sessions.WaitSession.future(request) for request in requests]
    time.sleep(2)
    keepers = [pss(pid) for pid in perch.keepers()]
    assert len(keepers) == count
    before = cpu_seconds(daemon)
    idle = seconds(lambda: time.sleep(20))
    yield f"largest PSS of {count} keepers", max(keepers) / MIB, "MiB", 2
    yield "daemon's resident memory, a client waiting on each", resident(daemon) / MIB, "MiB", 200
    yield "daemon's CPU", (cpu_seconds(daemon) - before) / idle * 100, "%", 1
    assert not any(wait.done() for wait in waits)

    def reattach():
        nonlocal api
        perch.ok("status")
        api = Api(perch)
        await_output()

    perch.kill_daemon()
    yield "restart until every session's output is served", seconds(reattach), "s", 2
    running = api.list(filter={"states": [State.SESSION_STATE_RUNNING]}, page_size=count)
    assert len(running.sessions) == count


def long_history(perch):
    homes = {count: Perch(perch.root / str(count)) for count in (10_000, 100_000)}
    actions = {
        "start-up": lambda home: home.ok("status"),
        "ls": lambda home: home.ok("ls"),
        "ls --state running": lambda home: home.ok("ls", "--state", "running"),
        "ls --label": lambda home: home.ok("ls", "--label", "team=none"),
    }
    times = {(name, count): [] for name in actions for count in homes}
    try:
        for count, home in homes.items():
            home.run("--label", "team=a", "Hello")
            home.ok("stop")
            subprocess.run([TOOLS / "bench-fill", home.home / "journal", str(count)], check=True)
            # A daemon that had really stored these would have had time to compact them.
            home.ok("status")
            time.sleep(10)
            home.ok("stop")
        for _ in range(21):
            for count, home in homes.items():
                for name, action in actions.items():
                    times[name, count].append(seconds(lambda: action(home)))  # noqa: B023
                home.ok("stop")
    finally:
        for home in homes.values():
            home.close()
    for name in actions:
        small, large = (median(times[name, count]) * 1000 for count in homes)
        yield f"{name}, 10,000 stored", small, "ms", None
        yield f"{name}, 100,000 / 10,000", large / small, "x", 1.2


ALL = {"start-latency": start_latency, "many-sessions": many_sessions, "long-history": long_history}
