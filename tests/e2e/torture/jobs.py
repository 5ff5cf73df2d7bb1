"""Shell commands that count their own launches, and whose output is known in advance."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

STDOUT, STDERR = 1, 2
# Output is cut from these bytes. They do not compress, so a large burst needs an artifact file.
POOL = random.Random(0).randbytes(1 << 20)
LARGE = 40_000
# Longer than any run, so that an orphan is still there for the checker to find.
FOREVER = "sleep 20000"
CHILDREN = [
    f"setsid {FOREVER} &",
    f"({FOREVER} &)",
    f"(trap '' INT TERM; setsid {FOREVER} &)",
]
# Once its keeper is dead, only a cgroup tells whose child this is.
UNMARKED_CHILD = f"(setsid env -i {FOREVER} &)"


@dataclass(frozen=True)
class Burst:
    stream: int
    offset: int
    size: int
    # A command to run afterwards.
    then: str = ""


@dataclass(frozen=True)
class Job:
    key: str
    bursts: tuple[Burst, ...] = ()
    # A command to run before the bursts.
    prelude: str = ""
    # If set, it travels in the request's environment and is printed first.
    word: str = ""
    # Printed next, by the shell itself.
    text: str = ""
    exit_code: int = 0
    # How many copies of the request race.
    copies: int = 1
    # Seconds from the acknowledgement to a cancel.
    cancel_after: float | None = None

    def script(self):
        """For a directory made by `prepare`."""
        lines = [
            f"echo {self.key} >> ledger",
            # A signal must end the output, not leave a hole in it or add the shell's remarks.
            "set -e; exec 3>&2 2>/dev/null",
            self.prelude,
            f'printf %s "${{WORD}}{self.text}"',
        ]
        for burst in self.bursts:
            lines += [
                f"dd if=pool iflag=skip_bytes,count_bytes bs=64k skip={burst.offset} "
                f"count={burst.size} >&{1 if burst.stream == STDOUT else 3}",
                burst.then,
            ]
        return "\n".join([*lines, f"exit {self.exit_code}"])

    def output(self, stream):
        pieces = [POOL[b.offset : b.offset + b.size] for b in self.bursts if b.stream == stream]
        first = (self.word + self.text).encode() if stream == STDOUT else b""
        return b"".join([first, *pieces])


def prepare(directory: Path):
    (directory / "pool").write_bytes(POOL)
    (directory / "ledger").touch()
    (directory / "homes").touch()


def launches(directory: Path):
    """The key of every executor that ran, once for each launch."""
    return (directory / "ledger").read_text().split()


def homes(directory: Path):
    """Maps the key of each cluster job that ran to its HOME, which tells the nodes apart."""
    return dict(line.split(" ", 1) for line in (directory / "homes").read_text().splitlines())


def cluster_job(seed, index):
    """Nine in ten start no process but their shell, so that a run has room for many keys."""
    rng = random.Random(f"{seed}/cluster job/{index}")
    job = Job(f"job-{index}", text=f"text-{rng.getrandbits(32)}", exit_code=rng.choice([0, 0, 3]))
    if index % 10 == 9:
        job = random_job(seed, index, has_cgroup=False)
    return replace(job, prelude=f'echo {job.key} "$HOME" >> homes\n{job.prelude}')


def random_job(seed, index, has_cgroup):
    rng = random.Random(f"{seed}/job/{index}")
    bursts = []
    for _ in range(rng.randint(1, 5)):
        size = rng.randint(1, rng.choice([100, 100, 4_000, LARGE, 300_000]))
        pause = f"sleep {rng.uniform(0.01, 0.15):.3f}" if rng.random() < 0.5 else ""
        stream = rng.choice([STDOUT, STDOUT, STDERR])
        bursts.append(Burst(stream, rng.randrange(len(POOL) - size), size, pause))
    cancel_after = rng.expovariate(4) if rng.random() < 0.15 else None
    if cancel_after is not None and rng.random() < 0.5:
        # Only the cancel ends this one, so a cancel that is forgotten shows.
        bursts.append(Burst(STDOUT, 0, 1, FOREVER))
    preludes = [*CHILDREN, "trap '' INT TERM", *([UNMARKED_CHILD] if has_cgroup else [])]
    return Job(
        key=f"job-{index}",
        bursts=tuple(bursts),
        prelude=rng.choice(preludes) if rng.random() < 0.2 else "",
        word=f"word-{rng.getrandbits(32)}" if rng.random() < 0.5 else "",
        exit_code=3 if rng.random() < 0.1 else 0,
        copies=rng.choice([1, 1, 2, 4]),
        cancel_after=cancel_after,
    )


def two_part_job(key, between="", **fields):
    """Prints enough for an artifact file and a little on stderr, runs `between`, prints more."""
    bursts = (Burst(STDOUT, 0, LARGE), Burst(STDERR, 7, 100, between), Burst(STDOUT, 9, 100))
    return Job(key, bursts, **fields)
