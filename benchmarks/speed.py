"""Time llmssl and its peers, one after the other, on the same rows and cores.

Each split is a directory from write_splits.py. Its teacher is its column of recorded answers, or
none. What is already measured in a split is kept.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from processes import run_llmssl, run_process

PEER_SCRIPTS = Path(__file__).parent / "peers"
PEERS = ("setfit", "stock-int8", "model2vec", "tf-idf")
TIERS = ("llmssl-accurate", "llmssl-default", "llmssl-fastest")
COLUMNS = {
    "accuracy": "Accuracy, %",
    "cold_rate": "Texts/s after loading",
    "warm_rate": "Texts/s in service",
    "median_latency": "One text, ms",
    "job_seconds": "Imports, loading and all texts, s",
    "peak_megabytes": "Peak memory, MB",
    "size_megabytes": "Size, MB",
}
# Each is a measurement, the model in the numerator, and the model in the denominator.
RATIOS = (
    ("cold_rate", "llmssl-default", "setfit"),
    ("cold_rate", "llmssl-default", "stock-int8"),
    ("median_latency", "setfit", "llmssl-default"),
    ("job_seconds", "setfit", "llmssl-default"),
    ("cold_rate", "llmssl-fastest", "model2vec"),
    ("warm_rate", "llmssl-fastest", "model2vec"),
    ("job_seconds", "model2vec", "llmssl-fastest"),
)
TRAINERS = ("setfit", "quick", "default")
TRAINING_ONLY_FILES = {"weights.safetensors"}


def read_or_compute(path, compute):
    """Return the JSON at `path`, after writing the result of `compute` there if it is missing."""
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def train_setfit(split, peer_python, max_whole_steps):
    """Above `max_whole_steps`, five steps are run, and the others are extrapolated."""
    script = PEER_SCRIPTS / "train_setfit.py"
    options = ["--name", "setfit-timing", "--max-whole-steps", max_whole_steps, "--skip-test"]
    seconds = run_process(peer_python, script, split, *options).seconds
    timing = json.loads((split / "setfit-timing-training.json").read_text())
    skipped_steps = timing["full_steps"] - timing["steps"]
    return {"seconds": seconds + skipped_steps * timing["step_seconds"], "whole": not skipped_steps}


def train_llmssl(split, effort):
    has_answers = "teacher" in (split / "train.csv").read_text().partition("\n")[0]
    options = ["--teacher-column", "teacher"] if has_answers else ["--teacher", "none"]
    options += ["--task", split / "task.json", "--effort", effort, "-o", split / effort]
    _, seconds, megabytes = run_llmssl("train", split / "train.csv", *options)
    return {"seconds": seconds, "peak_megabytes": megabytes}


def measure_training(split, trainer, options):
    """Return the `seconds` of the whole process."""
    train = partial(train_llmssl, split, trainer)
    if trainer == "setfit":
        train = partial(train_setfit, split, options.peer_python, options.max_whole_steps)
    return read_or_compute(split / f"training-{trainer}.json", train)


def measure_model(split, name, peer_python):
    """Return the values of `COLUMNS`."""
    python, model = peer_python, split / ("setfit-timing" if name == "setfit" else name)
    if name in TIERS:
        python, model = sys.executable, split / "default"
    if not model.exists():
        run_process(peer_python, PEER_SCRIPTS / "train_others.py", split)
    script = PEER_SCRIPTS / "time_predictions.py"
    stdout, _, megabytes = run_process(python, script, name, model, split)
    files = [path for path in model.rglob("*") if path.name not in TRAINING_ONLY_FILES]
    return json.loads(stdout.splitlines()[-1]) | {
        "peak_megabytes": megabytes,
        "size_megabytes": sum(path.stat().st_size for path in files) / 1e6,
    }


def print_row(title, values):
    cells = (f"{value:.3g}" if value < 100 else f"{value:,.0f}" for value in values)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", type=Path, help="a Python with peers/requirements.txt")
    parser.add_argument("splits", type=Path, nargs="+")
    parser.add_argument("--max-whole-steps", type=int, default=100, help="of SetFit's training")
    parser.add_argument("--only", choices=TRAINERS, help="time this training, and stop")
    options = parser.parse_args()
    trainings, results = {}, {}
    for split in options.splits:
        if options.only:
            print(split.name, measure_training(split, options.only, options), flush=True)
            continue
        trainings[split.name] = {name: measure_training(split, name, options) for name in TRAINERS}
        print(trainings[split.name], f"| {split.name} | {' | '.join(COLUMNS.values())} |", sep="\n")
        results[split.name] = models = {}
        for name in (*PEERS, *TIERS):
            measure = partial(measure_model, split, name, options.peer_python)
            models[name] = read_or_compute(split / f"speed-{name}.json", measure)
            print_row(name, map(models[name].get, COLUMNS))
    if options.only:
        return
    print(f"| Ratio | {' | '.join(results)} |")
    for key, numerator, denominator in RATIOS:
        ratios = (models[numerator][key] / models[denominator][key] for models in results.values())
        print_row(f"{COLUMNS[key]}: {numerator} over {denominator}", ratios)
    for effort in TRAINERS[1:]:
        ratios = (
            runs["setfit"]["seconds"] / runs[effort]["seconds"] for runs in trainings.values()
        )
        print_row(f"Training, s: setfit over {effort}", ratios)


if __name__ == "__main__":
    main()
