"""Train the other peers' models in a directory from write_splits.py, for speed.py.

Usage: train_others.py SPLIT
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from model2vec import StaticModel
from model2vec.train import StaticModelForClassification
from onnxruntime.quantization import QuantType, quantize_dynamic
from setfit import SetFitModel
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from split_files import read_labelled_rows

STATIC_MODEL = "minishlab/potion-base-8M"

split = Path(sys.argv[1])
texts, labels = read_labelled_rows(split / "train.csv")


class HiddenStates(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, ids, mask):
        return self.encoder(ids, attention_mask=mask, token_type_ids=torch.zeros_like(ids))[0]


def export_stock_int8(directory):
    model = SetFitModel.from_pretrained(split / "setfit-timing")
    body, head = model.model_body, model.model_head
    example = body.tokenizer(["a text to trace", "short"], padding=True, return_tensors="pt")
    torch.onnx.export(
        HiddenStates(body[0].auto_model).eval(),
        (example["input_ids"], example["attention_mask"]),
        directory / "float.onnx",
        dynamo=False,
        opset_version=20,
        input_names=["ids", "mask"],
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in ("ids", "mask")},
    )
    quantize_dynamic(
        directory / "float.onnx", directory / "model.onnx", weight_type=QuantType.QInt8
    )
    (directory / "float.onnx").unlink()
    tokenizer = body.tokenizer.backend_tokenizer
    tokenizer.enable_truncation(body.max_seq_length)
    tokenizer.enable_padding()
    tokenizer.save(str(directory / "tokenizer.json"))
    np.savez(directory / "head.npz", weight=head.coef_, bias=head.intercept_, classes=head.classes_)


def train_model2vec(directory):
    classifier = StaticModelForClassification.from_static_model(model=static)
    classifier.fit(texts, labels, device="cpu").to_pipeline().save_pretrained(str(directory))


def train_tf_idf(directory):
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    pipeline = make_pipeline(vectorizer, LogisticRegression(alpha=0.1, max_iter=1000)).fit(
        texts, labels
    )
    (directory / "model.pickle").write_bytes(pickle.dumps(pipeline))


static = StaticModel.from_pretrained(STATIC_MODEL)
for name, train in {
    "stock-int8": export_stock_int8,
    "model2vec": train_model2vec,
    "tf-idf": train_tf_idf,
}.items():
    (split / name).mkdir(exist_ok=True)
    train(split / name)
