"""Measures perch beside its floors and peers: bench.py [NAME...]. See docs/figures.md."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

import artifact_benchmarks
import cluster_benchmarks
import gateway_benchmarks
import session_benchmarks
from harness import BIN, Perch

BENCHMARKS = {
    **session_benchmarks.ALL,
    **artifact_benchmarks.ALL,
    **gateway_benchmarks.ALL,
    **cluster_benchmarks.ALL,
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"unknown benchmark {unknown.pop()}; there are: {', '.join(BENCHMARKS)}")
    missed = False
    for name in names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        # Beside the build, because /tmp may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(prefix="b", dir=BIN.parent) as root:
            perch = Perch(Path(root))
            try:
                for label, value, unit, limit in BENCHMARKS[name](perch):
                    met = limit is None or value <= limit
                    target = (
                        "" if limit is None else f"at most {limit}: {'ok' if met else 'MISSED'}"
                    )
                    print(f"  {label:<52}{value:>10.2f} {unit:<5}{target}", flush=True)
                    missed |= not met
            finally:
                perch.close()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
