"""SetFit with 20 pair rounds and its own defaults, on a directory from write_splits.py."""

import argparse
import json
import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from split_files import ENCODER, read_labelled_rows, write_scores
from torch.optim.optimizer import register_optimizer_step_post_hook

PAIR_ROUNDS, BATCH_SIZE = 20, 16

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("split", type=Path)
parser.add_argument("--name", default="setfit", help="of the result and of the saved model")
parser.add_argument("--bfloat16", action="store_true", help="train faster than SetFit's default")
parser.add_argument("--max-whole-steps", type=int, default=10**9, help="above it, run only five")
parser.add_argument("--skip-test", action="store_true", help="stop once the model is saved")
options = parser.parse_args()

texts, labels = read_labelled_rows(options.split / "train.csv")
classes = sorted(set(labels))
full_steps = math.ceil(2 * PAIR_ROUNDS * len(texts) / BATCH_SIZE)
steps = full_steps if full_steps <= options.max_whole_steps else 5

model = SetFitModel.from_pretrained(ENCODER)
if options.bfloat16:  # the fused CPU kernel is slow in it
    model.model_body[0].auto_model.set_attn_implementation("eager")
with TemporaryDirectory() as output_directory:
    arguments = TrainingArguments(
        output_dir=output_directory,
        batch_size=BATCH_SIZE,
        num_iterations=PAIR_ROUNDS,
        max_steps=steps,
        save_strategy="no",
        show_progress_bar=False,
        report_to="none",
    )
    rows = Dataset.from_dict({"text": texts, "label": [classes.index(name) for name in labels]})
    step_times = []
    register_optimizer_step_post_hook(lambda *_: step_times.append(time.monotonic()))
    # The cache of cast weights would outlive the optimiser's steps.
    with torch.autocast("cpu", torch.bfloat16, options.bfloat16, cache_enabled=False):
        Trainer(model=model, args=arguments, train_dataset=rows).train_embeddings(
            texts, list(rows["label"]), args=arguments
        )
    step_seconds = (step_times[-1] - step_times[1]) / (
        len(step_times) - 2
    )  # the first ones include the set-up
model.model_head.fit(model.encode(texts), labels)
model.save_pretrained(options.split / options.name)

metadata = {"steps": steps, "full_steps": full_steps, "step_seconds": step_seconds}
(options.split / f"{options.name}-training.json").write_text(json.dumps(metadata))
if not options.skip_test:
    test_texts, _ = read_labelled_rows(options.split / "test.csv")
    probabilities = model.model_head.predict_proba(model.encode(test_texts))
    write_scores(options.split, options.name, model.model_head.classes_, probabilities, **metadata)
