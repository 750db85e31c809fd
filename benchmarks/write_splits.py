"""Write the rows of a default `llmssl bench` cell with seed 0 as CSV files, for the peers.

Recorded answers in a `teacher` column are kept.
"""

import argparse
import csv
import shutil
from pathlib import Path

import polars

from llmssl.benchmark.splits import draw_split, read_data_set

POOL_SIZE, TEST_ROW_COUNT = 3000, 1000


def write_split(data_directory, output_directory):
    columns = polars.read_csv(next(data_directory.glob("train.csv*")), n_rows=1).columns
    data = read_data_set(
        data_directory, TEST_ROW_COUNT, "teacher" if "teacher" in columns else None
    )
    split = draw_split(data, data.default_labels_per_class, POOL_SIZE, seed=0)
    parts = {
        "train": data.take_training_rows(split.labelled, split.pool),
        "all_labels": data.train.take(split.labelled + split.pool),
        "test": data.test,
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(data_directory / "task.json", output_directory)
    for name, rows in parts.items():
        with (output_directory / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            cells = {"text": rows.texts, "label": rows.labels}
            if name == "train" and rows.teacher_labels:
                cells["teacher"] = rows.teacher_labels
            csv.writer(file).writerows([list(cells), *zip(*cells.values(), strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    write_split(**vars(parser.parse_args()))
