#!/usr/bin/env python3
"""Random features and trees in NumPy, SciPy and scikit-learn.

    classical.py compare MNIST_FOLDER [--sizes 4000 10000] [--lip target/debug/lip]
    classical.py fixture > models/tests/classical/scikit-learn.json

`compare` runs one of our sweeps into an empty store, then fits each of its points afresh here, on the same digits, and
prints a Markdown table. Our time is the whole command's, from reading the data to writing the picture; the peer's is
that of its fits and predictions alone. `fixture` writes the trees that the tests compare with.
Needs `pip install numpy scipy scikit-learn`.
"""

import argparse
import csv
import gzip
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeRegressor

Array = Any
# The features, or the leaves of all trees together; and the number of trees.
Point = tuple[int, int]

BANDWIDTH = 5.0
CLASSES = 10


@dataclass
class Digits:
    train: Array
    labels: Array
    test: Array
    test_labels: Array


def copy_idx(source: Path, target: Path, keep: int | None) -> Array:
    """Copies a fixed random subset of an IDX file's samples, or all of them, and returns it with a row for each."""
    raw = source.read_bytes() if source.exists() else gzip.decompress(Path(f"{source}.gz").read_bytes())
    header = 4 + 4 * raw[3]
    rows = np.frombuffer(raw, np.uint8, offset=header).reshape(int.from_bytes(raw[4:8], "big"), -1)
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:keep]]
    target.write_bytes(raw[:4] + len(rows).to_bytes(4, "big") + raw[8:header] + rows.tobytes())
    return rows


def copy_digits(source: Path, target: Path, train_size: int) -> Digits:
    def part(prefix: str, keep: int | None) -> tuple[Array, Array]:
        names = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
        images, labels = (copy_idx(source / name, target / name, keep) for name in names)
        return images / 255, labels[:, 0]

    return Digits(*part("train", train_size), *part("t10k", None))


def minimum_norm(design: Array, targets: Array) -> Array:
    """By Cholesky on the smaller Gram matrix, or LU if square: far cheaper than `lstsq`."""
    rows, columns = design.shape
    if rows == columns:
        return np.linalg.solve(design, targets)
    gram, right = (design.T @ design, design.T @ targets) if columns < rows else (design @ design.T, targets)
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    solution = scipy.linalg.cho_solve(factor, right, check_finite=False)
    return solution if columns < rows else design.T @ solution


def fourier(digits: Digits, point: Point) -> list[Array]:
    count, _ = point
    directions = np.random.default_rng(0).normal(0, 1 / BANDWIDTH, (digits.train.shape[1], (count + 1) // 2))

    def features(inputs: Array) -> Array:
        phases, waves = inputs @ directions, np.empty((len(inputs), count))
        np.cos(phases, out=waves[:, : phases.shape[1]])
        np.sin(phases[:, : count // 2], out=waves[:, phases.shape[1] :])
        return waves

    design = features(digits.train)
    coefficients = minimum_norm(design, np.eye(CLASSES)[digits.labels])
    return [design @ coefficients, features(digits.test) @ coefficients]


def kernel_limit(digits: Digits) -> list[Array]:
    gram, test = (rbf_kernel(x, digits.train, gamma=0.5 / BANDWIDTH**2) for x in (digits.train, digits.test))
    dual = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram, check_finite=False), np.eye(CLASSES)[digits.labels])
    return [gram @ dual, test @ dual]


def forest(digits: Digits, point: Point) -> list[Array]:
    """Gini's criterion gives the splits of the squared error on one-hot targets, and is the faster of the two here."""
    leaves, trees = point[0] // point[1], point[1]
    if leaves == 1:
        shares = np.eye(CLASSES)[digits.labels].mean(axis=0)
        return [np.tile(shares, (len(inputs), 1)) for inputs in (digits.train, digits.test)]
    model = RandomForestClassifier(trees, max_leaf_nodes=leaves, bootstrap=False, n_jobs=-1, random_state=0)
    model.fit(digits.train, digits.labels)
    return [model.predict_proba(inputs) for inputs in (digits.train, digits.test)]


def our_sweep(lip: str, figure: str, model: str, folder: Path, flags: list[str]) -> tuple[float, dict[Point, float]]:
    """The seconds that it takes, and its test error at each point."""
    command = [lip, "figure", figure, "--preset", "paper", "--networks", model, *flags]
    start = time.perf_counter()
    subprocess.run([*command, "--datasets", str(folder), "--out", str(folder)], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    with (folder / "figures" / f"{figure}.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["network"] == model]

    def values(metric: str) -> dict[int, float]:
        return {int(row["width"]): float(row["value"]) for row in rows if row["metric"] == metric}

    members = values("members")
    return seconds, {(width, int(members.get(width, 1))): error for width, error in values("test_error").items()}


def compare(source: Path, sizes: list[int], lip: str) -> None:
    sweeps: list[tuple[str, str, list[str], Callable[[Digits, Point], list[Array]]]] = [
        # The peer takes no Jacobians, so we take only one.
        ("random_features", "fourier", ["--samples", "1"], fourier),
        ("trees", "forest", [], forest),
    ]
    print("| Sweep | n | Points | Peer, s | Ours, s | Ratio | Last test error, peer | Ours |\n|---" + "|--:" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for (figure, model, flags, fit), size in zip(sweeps, sizes, strict=True):
            digits = copy_digits(source, Path(folder), size)
            ours, errors = our_sweep(lip, figure, model, Path(folder), [*flags, "--train-size", str(size)])
            start = time.perf_counter()
            outputs = [fit(digits, point) for point in errors]
            if fit is fourier:
                kernel_limit(digits)
            peer = time.perf_counter() - start
            last = np.mean(outputs[-1][1].argmax(axis=1) != digits.test_labels)
            cells = f"{size} | {len(errors)} | {peer:.3g} | {ours:.3g} | {peer / ours:.1f}"
            print(f"| `{model}` | {cells} | {last:.2%} | {errors[max(errors)]:.2%} |", flush=True)


def fixture() -> None:
    generator = np.random.default_rng(0)
    # Sixteenths are exact in scikit-learn's float32. As in an image, many values are 0 and many are tied.
    inputs, others = (np.maximum(generator.integers(-8, 17, (count, 5)), 0) / 16 for count in (300, 60))
    signal = np.sin(3 * inputs @ generator.normal(size=(5, 3)))
    targets = np.round(signal + 0.1 * generator.normal(size=signal.shape), 3)

    def outputs(model: type, fitted: Array, **options: object) -> list[list[float]]:
        first, *rest = (model(random_state=seed, **options).fit(inputs, fitted).predict(others) for seed in range(20))
        assert all(np.allclose(first, other) for other in rest), "the outputs depend on how ties are broken"
        return [list(row) for row in first.reshape(len(others), -1)]

    trees = [(leaves, outputs(DecisionTreeRegressor, targets, max_leaf_nodes=leaves)) for leaves in (2, 5, 12, 20)]
    options = {"init": "zero", "learning_rate": 0.85, "max_leaf_nodes": 4, "max_depth": None}
    boosting = [(n, outputs(GradientBoostingRegressor, targets[:, 0], n_estimators=n, **options)) for n in (1, 5)]
    data = {"inputs": inputs.tolist(), "targets": targets.tolist(), "others": others.tolist()}
    print(json.dumps({**data, "trees": trees, "boosting": boosting}, separators=(",", ":")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fixture")
    timing = commands.add_parser("compare")
    timing.add_argument("mnist", type=Path)
    timing.add_argument("--sizes", type=int, nargs=2, default=[4000, 10_000], help="n for the features and the forest")
    timing.add_argument("--lip", default="target/debug/lip")
    args = parser.parse_args()
    if args.command == "fixture":
        fixture()
    else:
        compare(args.mnist, args.sizes, args.lip)


if __name__ == "__main__":
    main()
