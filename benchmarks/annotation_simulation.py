"""Simulate labelling in `llmssl annotate`, and compare it with labelling random texts.

    python benchmarks/annotation_simulation.py FEATURES DATA/set ...

A simulated person gives the true label to each text that the session shows. Every text shown counts
as read, and none is labelled unread. Both arms are scored by the page's model, on the test rows.
FEATURES is the directory in which `guarantees.py` caches the frozen features.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from guarantees import TRAIN_ROWS, get_encoder, load_data, load_features

from llmssl.annotation.features import FeatureStore
from llmssl.annotation.learner import Learner
from llmssl.annotation.live_model import TrainingLabels, predict_live
from llmssl.annotation.loading import InputTexts
from llmssl.annotation.session import Session
from llmssl.annotation.store import ProjectStore
from llmssl.data.io.review_ids import compute_review_id
from llmssl.data.project import ClassRecord
from llmssl.data.rows import encode_labels
from llmssl.data.task import define_task
from llmssl.settings import LabelSettings
from llmssl.utils.vectors import centre_rows

READ_COUNT, RANDOM_COUNTS, SEEDS = 150, (150, 200, 250, 300), (0, 1, 2)


def label_texts(task, texts, labels, vectors):
    """Return the rows that were shown, and the page's last estimate."""
    with tempfile.TemporaryDirectory() as directory:
        path, text_ids = Path(directory, "project.llmssl"), [*map(compute_review_id, texts)]
        session = Session(ProjectStore(path), InputTexts(texts, text_ids, {}, {}))
        with session.open_transaction():
            pairs = enumerate(zip(task.names, task.descriptions, strict=True))
            session.change_classes(0, [ClassRecord(index, *pair) for index, pair in pairs])
        learner = Learner(session, FeatureStore(path, LabelSettings()))
        learner.features.vectors = {compute_review_id(text): v for text, v in vectors.items()}
        for _ in range(READ_COUNT):
            row, selection = session.select_next(learner.snapshot.queue)
            learner.refit()  # as on the page, the choice does not wait for the last label's fit
            session.save_label({row: 0}, [int(labels[row].argmax())], selection)
        learner.refit()
        return list(session.labels), learner.snapshot.predictions.estimate


def run_seed(directory, features_directory, seed):
    data, task = load_data(directory), define_task([], directory / "task.json")
    class_blocks = get_encoder().embed.embed_blocks(task.class_phrases)
    vectors = dict(zip(task.class_phrases, np.hstack(class_blocks), strict=True))
    vectors |= load_features(directory, features_directory)[0]
    pool = data.train.take(np.random.default_rng(seed).permutation(TRAIN_ROWS).tolist())
    labels, test_labels = encode_labels(pool, task), encode_labels(data.test, task)
    matrix = np.array([vectors[text] for text in pool.texts + data.test.texts])
    blocks = [*map(centre_rows, np.hsplit(matrix, 2))]

    def score_rows(rows):
        training = TrainingLabels(np.array(rows), labels[rows], np.zeros(len(rows), dtype=bool))
        probabilities = predict_live(task, blocks, class_blocks[0], training).probabilities
        return float(task.is_correct(test_labels, probabilities[TRAIN_ROWS:]).mean())

    rows, estimate = label_texts(task, pool.texts, labels, vectors)
    scores = {f"random {count}": score_rows(list(range(count))) for count in RANDOM_COUNTS}
    return {f"read {READ_COUNT}": score_rows(rows), **scores}, estimate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("directories", type=Path, nargs="+")
    arguments = parser.parse_args()
    for directory in arguments.directories:
        runs = [run_seed(directory, arguments.features, seed) for seed in SEEDS]
        result = {name: [round(100 * run[0][name], 1) for run in runs] for name in runs[0][0]}
        means = {name: round(float(np.mean(values)), 1) for name, values in result.items()}
        estimates = [estimate for _, estimate in runs]
        print(json.dumps([directory.name, means, result, estimates]), flush=True)


if __name__ == "__main__":
    main()
