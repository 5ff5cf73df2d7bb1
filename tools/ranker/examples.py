"""Turns a labelled log into weighted training rows."""

import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from corpus import Case, normalise
from numpy.typing import NDArray

# A fact found in more different lines than this is too short to say which of them was meant.
MAX_LINES_PER_FACT = 4
# A log with this many facts gives each a weight of 1.
TYPICAL_FACTS = 6
# Lines without a fact are sampled: every one near a fact, and about this many others for each log.
NEAR_FACT = 12
FAR_SAMPLE = 200


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.uint8]
    labels: NDArray[np.bool_]
    weights: NDArray[np.float64]


def dump_features(dump: Path, text: str) -> tuple[NDArray[np.uint8], list[str]]:
    """The features and the text of each line that the ranker would give to the trees."""
    output = subprocess.run([dump], input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    rows = [row.split(" ", 1) for row in output.decode(errors="replace").split("\n")[:-1]]
    features = np.array([np.frombuffer(bytes.fromhex(digits), np.uint8) for digits, _ in rows])
    return features, [normalise(line) for _, line in rows]


def facts_by_line(case: Case, lines: list[str]) -> dict[str, float]:
    """For each line that holds a fact, its share of the facts."""
    shares: dict[str, float] = {}
    distinct = list(dict.fromkeys(lines))
    for fact in case.facts:
        holders = [fact] if fact in distinct else [line for line in distinct if fact in line]
        vague = len(holders) > MAX_LINES_PER_FACT
        if vague and len(fact) < 12:
            continue
        for line in holders:
            shares[line] = shares.get(line, 0) + 1 / len(holders)
    return shares


def make_examples(dump: Path, case: Case, importance: float) -> Examples:
    features, lines = dump_features(dump, case.text)
    shares = facts_by_line(case, lines)
    copies = Counter(lines)
    labels = np.array([line in shares for line in lines])

    # Recall is a mean over logs, so a fact counts for more in a log that has few.
    fact_weight = (TYPICAL_FACTS / len(case.facts)) ** 0.75
    weights = np.array(
        [
            (min(shares[line], 2) * fact_weight if line in shares else 1) / copies[line]
            for line in lines
        ]
    )

    near = np.convolve(labels, np.ones(2 * NEAR_FACT + 1))[NEAR_FACT:-NEAR_FACT] > 0
    chance = np.where(near, 1, min(1, FAR_SAMPLE / len(lines)))
    kept = np.random.default_rng(len(case.text)).random(len(lines)) < chance
    return Examples(features[kept], labels[kept], (importance * weights / chance)[kept])
