"""Time one model's predictions, in a process of its own, and print the measurements as JSON.

Usage: time_predictions.py NAME MODEL SPLIT
"""

import json
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from split_files import read_labelled_rows

BATCH_SIZE, LATENCY_TEXT_COUNT, TRIAL_COUNT = 32, 60, 5
SLOW_SECONDS = 1.0  # a slower pass is timed once, and counts as warm too


def load_setfit(directory):
    from setfit import SetFitModel

    return SetFitModel.from_pretrained(directory).predict


def load_stock_int8(directory):
    """Batch by text length, as sentence-transformers makes them, with nothing else imported."""
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # by itself it ignores taskset
    session = onnxruntime.InferenceSession(directory / "model.onnx", options)
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    weight, bias, classes = np.load(directory / "head.npz").values()

    def predict(texts):
        order, parts = np.argsort([len(text) for text in texts]), []
        for start in range(0, len(texts), BATCH_SIZE):
            batch = tokenizer.encode_batch_fast(
                [texts[i] for i in order[start : start + BATCH_SIZE]]
            )
            ids, mask = (
                np.array([e.ids for e in batch]),
                np.array([e.attention_mask for e in batch]),
            )
            (states,) = session.run(None, {"ids": ids, "mask": mask})
            parts.append((mask[:, None].astype(np.float32) @ states)[:, 0])
        vectors = np.concatenate(parts)[order.argsort()]
        scores = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ weight.T + bias
        return classes[scores.argmax(axis=1) if len(bias) > 1 else (scores[:, 0] > 0).astype(int)]

    return predict


def load_model2vec(directory):
    from model2vec.inference import StaticModelPipeline

    return StaticModelPipeline.from_pretrained(str(directory)).predict


def load_tf_idf(directory):
    return pickle.loads((directory / "model.pickle").read_bytes()).predict


def load_model(name, directory):
    if name.startswith("llmssl-"):
        import llmssl

        return llmssl.load(directory, name.removeprefix("llmssl-")).predict
    loaders = {
        "setfit": load_setfit,
        "stock-int8": load_stock_int8,
        "model2vec": load_model2vec,
        "tf-idf": load_tf_idf,
    }
    return loaders[name](directory)


def time_prediction(predict, texts):
    started = time.perf_counter()
    return predict(texts), time.perf_counter() - started


def main(name, directory, split):
    texts, labels = read_labelled_rows(Path(split, "test.csv"))
    other_texts, _ = read_labelled_rows(Path(split, "all_labels.csv"))
    started = time.perf_counter()
    predict = load_model(name, Path(directory))
    predictions, seconds = time_prediction(predict, texts)
    job_seconds, cold_seconds, warm_seconds = time.perf_counter() - started, [seconds], []
    for _ in range(TRIAL_COUNT * (seconds < SLOW_SECONDS)):
        predict = None  # or two models would count towards the peak memory
        cold_seconds.append(time_prediction(load_model(name, Path(directory)), texts)[1])
        predict = load_model(name, Path(directory))
        predict(other_texts[: len(texts)])
        warm_seconds.append(time_prediction(predict, texts)[1])
    latencies = [1000 * time_prediction(predict, [text])[1] for text in texts[:LATENCY_TEXT_COUNT]]
    measurements = {
        "accuracy": 100 * np.mean(np.asarray(predictions) == np.array(labels)),
        "cold_rate": len(texts) / np.median(cold_seconds),
        "warm_rate": len(texts) / np.median(warm_seconds or cold_seconds),
        "median_latency": np.median(latencies),
        "job_seconds": job_seconds,
    }
    print(json.dumps(measurements))


if __name__ == "__main__":
    main(*sys.argv[1:])
