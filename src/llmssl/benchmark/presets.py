"""Benchmark presets: default values for the options of `llmssl bench`."""

from typing import Any

from ..settings import DEFAULT_STUDENT

PRESETS: dict[str, dict[str, Any]] = {
    # The LLM-SSL paper's protocol: no ensemble, no fitted head and no export.
    "paper": {
        "methods": (
            "supervised,llm-zs,llm-fs,distill,distill-aum,noisy-student,"
            "ust:rounds=25:passes=30,uda,fixmatch,flexmatch,softmatch,marginmatch,"
            "llm-ssl-paper,llm-ssl-paper:status=literal,"
            "llm-ssl-apm-only,llm-ssl-naive,llm-ssl-no-apm,llm-ssl-agreement"
        ),
        "labels_per_class": "20,50,100,200",
        "seeds": "0,1,2",
        "pool": 0,
        "test_rows": 0,
        "epochs": 200,
        "float_scoring": True,
        "curve_points": 20,
        "shared_teacher": True,
        "student": "google-bert/bert-base-uncased",
        "teacher": "mistralai/Mistral-7B-Instruct-v0.1",
        "prompt": "cot",
        "teacher_context": 4096,
        "max_length": 512,
        "batch_size": 8,
        "unlabelled_batch_size": 8,
        "optimiser": "usb",
        "augment": "synonyms,switchout,back-translation",
    },
    # Its claims at a size for two cores. The teacher is usually a column of recorded answers.
    "overnight": {
        "methods": (
            "supervised,distill,fixmatch,flexmatch,softmatch,llm-ssl-paper,"
            "llm-ssl,llm-ssl:anneal=false"
        ),
        "seeds": "0,1,2",
        "steps": 1000,
        "float_scoring": True,
        "curve_points": 5,
        "student": DEFAULT_STUDENT,
        "max_length": 64,
        "batch_size": 8,
        "unlabelled_batch_size": 16,
        "augment": "synonyms,switchout,dropout",
        "recipe": ["training.frozen_layer_fraction=0"],
    },
}
