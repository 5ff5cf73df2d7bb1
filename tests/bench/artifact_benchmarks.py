"""The store's and the projection's speed. Rows are as in session_benchmarks."""

import base64
import json
import random
import re
import subprocess
from pathlib import Path
from statistics import median

from session_benchmarks import MIB, cpu_seconds, seconds


def log(size):
    rng = random.Random(1)
    verbs = ["Compiling", "Linking", "Fetching", "Testing", "warning: unused value in", "Checked"]
    lines = [
        f"2026-01-02T03:{n // 60 % 60:02}:{n % 60:02}Z {rng.choice(verbs)} "
        f"src/module_{rng.randrange(900)}/file_{rng.randrange(9000)}.c in {rng.random():.4f}s\n"
        for n in range(150_000)
    ]
    return repeated("".join(lines).encode(), size)


def records(size):
    rng = random.Random(1)
    rows = (
        {"id": n, "user": f"user-{rng.randrange(999)}", "status": "ok", "ms": rng.randrange(900)}
        for n in range(150_000)
    )
    return repeated("".join(json.dumps(row) + "\n" for row in rows).encode(), size)


def repeated(block, size):
    return (block * (size // len(block) + 1))[:size]


SHAPES = {
    "log": log,
    "JSON lines": records,
    "one huge line": lambda size: log(size).replace(b"\n", b" "),
    "deep nesting": lambda size: b"[" * (size // 2) + b"]" * (size // 2),
    "random text": lambda size: base64.encodebytes(random.Random(1).randbytes(size))[:size],
}


def projection(perch):
    """By the daemon's CPU time, which includes decompressing the stored frames."""
    daemon = perch.daemon_pid()

    def seconds_per_byte(content, rounds):
        ref = perch.ok("put", stdin=content).decode().strip()
        before = cpu_seconds(daemon)
        for _ in range(rounds):
            perch.ok("project", "--ref", ref)
        return (cpu_seconds(daemon) - before) / rounds / len(content)

    for name, make in SHAPES.items():
        small, large = seconds_per_byte(make(10**7), 10), seconds_per_byte(make(10**8), 2)
        yield f"{name}, CPU for 100 MB", large * 10**8, "s", 1
        yield f"{name}, time per byte, 100 MB / 10 MB", large / small, "x", 1.3


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def capture(perch):
    source = perch.work / "source"
    block = log(64 * MIB)
    with source.open("wb") as file:
        for _ in range(16):
            file.write(block)
    subprocess.run(["sync", source], check=True)
    pipeline = "cat source | tee >(openssl sha256 >sum) | zstd -q -1 >floor.zst && sync floor.zst"
    perch.sh("true")
    daemon = perch.daemon_pid()
    before = peak_memory(daemon)
    ways = {
        "floor": lambda: subprocess.run(["bash", "-c", pipeline], cwd=perch.work, check=True),
        "session": lambda: perch.ok("run", "--quiet", "--", "cat", "source"),
        "put": lambda: perch.ok("put", "source"),
    }
    times = {name: [] for name in ways}
    for _ in range(3):
        for name, way in ways.items():
            subprocess.run(["sync", "--file-system", source], check=True)
            times[name].append(seconds(way))
        perch.ok("purge", "--all")
    floor = median(times["floor"])
    yield "1 GiB through openssl sha256 and zstd -1, synced", floor, "s", None
    yield "as a session's output / that", median(times["session"]) / floor, "x", 1.5
    yield "by put / that", median(times["put"]) / floor, "x", 1.5
    yield "added to the daemon's peak memory", (peak_memory(daemon) - before) / MIB, "MiB", 64


ALL = {"projection": projection, "capture": capture}
