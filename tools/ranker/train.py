"""Trains the log ranker, or measures it on projects it has not seen. See docs/ranker.md."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from corpus import Case, assign_folds, read_cases, recall, without_ci
from examples import Examples, make_examples
from pipeline import WEIGHTS, Pipeline
from trees import fit, format_weights

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDS = 5
BUDGET = 4096
# How much a log's copy without CI and colour counts, next to the log itself.
PLAIN_IMPORTANCE = 0.5


def plain_copies(case: Case) -> list[Case]:
    """The case without its CI wrapper, unless that would fit the budget and need no ranking."""
    plain = without_ci(case)
    return [plain] if len(plain.text) > BUDGET else []


def examples_of(dump: Path, case: Case) -> list[Examples]:
    plain = [make_examples(dump, copy, PLAIN_IMPORTANCE) for copy in plain_copies(case)]
    return [make_examples(dump, case, 1), *plain]


def train(cases: list[Case], dump: Path) -> None:
    examples = [each for case in cases for each in examples_of(dump, case)]
    (REPOSITORY / WEIGHTS).write_text(format_weights(fit(examples)))
    print(f"wrote {WEIGHTS} from {len(cases)} logs")


def cross_validate(cases: list[Case], dump: Path, seed: int | None) -> None:
    examples = [examples_of(dump, case) for case in cases]
    folds = assign_folds(cases, FOLDS, seed)
    recalls: list[float] = []
    plain_recalls: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        pipeline = Pipeline(REPOSITORY, Path(scratch))
        for fold in sorted(set(folds)):
            seen = [each for i, own in enumerate(examples) if folds[i] != fold for each in own]
            pipeline.use_weights(format_weights(fit(seen)))
            unseen = [case for i, case in enumerate(cases) if folds[i] == fold]
            plain = [copy for case in unseen for copy in plain_copies(case)]
            recalls += [recall(case, pipeline.excerpt(case, BUDGET)) for case in unseen]
            plain_recalls += [recall(case, pipeline.excerpt(case, BUDGET)) for case in plain]
            mean = fmean(recalls[-len(unseen) :])
            print(f"fold {fold}: {len(unseen)} logs, recall {mean:.3f}", flush=True)
    if plain_recalls:
        print(
            f"without CI and colour: {len(plain_recalls)} logs, recall {fmean(plain_recalls):.3f}"
        )
    projects = len({case.project for case in cases})
    print(f"overall: {len(recalls)} logs of {projects} projects, recall {fmean(recalls):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("train", "cross-validate"))
    parser.add_argument("corpus", type=Path, help="a directory with a cases.jsonl")
    parser.add_argument(
        "--dump",
        type=Path,
        default=REPOSITORY / "build/bin/ranker_features",
        help="the program that prints features (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, help="shuffles the projects before they are dealt")
    arguments = parser.parse_args()
    try:
        cases = read_cases(arguments.corpus)
        if len({case.project for case in cases}) < 2:
            raise ValueError(f"{arguments.corpus} needs logs of at least two projects")
        if arguments.command == "train":
            train(cases, arguments.dump.resolve())
        else:
            cross_validate(cases, arguments.dump.resolve(), arguments.seed)
    except KeyError as error:
        sys.exit(f"train.py: a case lacks {error}")
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"train.py: {error}")


if __name__ == "__main__":
    main()
