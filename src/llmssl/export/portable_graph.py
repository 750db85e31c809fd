"""One graph of standard operators that computes a stage's calibrated probabilities for one text.

It restates `HeadTailTokenizer`'s clipping and windows, and `NgramClassifier`, in ONNX's text form.
"""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_opsetid

from ..data.ngrams import BIGRAM_FEATURE_COUNT, HASH_MULTIPLIER, HASH_SHIFT
from ..data.task import Task
from ..inference.ngram_classifier import NgramClassifier
from ..inference.stages import Stage
from .quantise import dequantise_activations

_SELECT_TOKENS = """
    ids = Squeeze(input_ids, zero)
    frame_end = Shape(ids)
    body_end = Sub(frame_end, suffix_length)
    body = Slice(ids, prefix_length, body_end)
    length = Shape(body)
    head_end = Min(length, head_length)
    earliest_tail = Sub(length, tail_length)
    tail_start = Max(head_end, earliest_tail)
    head = Slice(body, zero, head_end)
    tail = Slice(body, tail_start, length)
    clipped = Concat<axis=0>(head, tail)
"""
_FRAME_WINDOW = """
    framed = Concat<axis=0>(prefix, {window}, suffix)
    encoder_input_ids = Unsqueeze(framed, zero)
"""
_AVERAGE_WINDOWS = """
    size = Shape(clipped)
    last_index = Sub(size, one)
    last_window = Div(last_index, window_length)
    window_count = Add(last_window, one)
    trip_count = Squeeze(window_count)
    has_window = Cast<to=9>(trip_count)
    window_logits = Loop<body = encode_window(int64 index, bool condition)
            => (bool continues, float[1, ?] encoder_logits) {{
        continues = Identity(condition)
        scaled_start = Mul(size, index)
        scaled_end = Add(scaled_start, size)
        start = Div(scaled_start, window_count)
        end = Div(scaled_end, window_count)
        window = Slice(clipped, start, end)
        {frame_window}
    }}>(trip_count, has_window)
    text_logits = ReduceMean<keepdims=0>(window_logits, zero)
"""
# The 64-bit product of `hash_bigrams` is computed in three limbs, so that no integer overflows.
_ADD_NGRAM_LOGITS = """
    unigrams = Concat<axis=0>(ngram_prefix, {tokens}, ngram_suffix)
    unigram_count = Shape(unigrams)
    first_ids = Slice(unigrams, zero, minus_one)
    second_ids = Slice(unigrams, one, unigram_count)
    pair_offsets = Mul(first_ids, vocabulary_size)
    pairs = Add(pair_offsets, second_ids)
    low = Mul(pairs, low_multiplier)
    middle = Mul(pairs, middle_multiplier)
    high = Mul(pairs, high_multiplier)
    low_carry = Div(low, limb_size)
    middle_sum = Add(middle, low_carry)
    middle_carry = Div(middle_sum, limb_size)
    high_sum = Add(high, middle_carry)
    hashes = Mod(high_sum, bigram_count)
    bigrams = Add(hashes, vocabulary_size)
    ngrams = Concat<axis=0>(unigrams, bigrams)
    distinct_ngrams = Unique(ngrams)
    table_rows = Gather(ngram_rows, distinct_ngrams)
    half_cells = Gather(ngram_table, table_rows)
    cells = Cast<to=1>(half_cells)
    sums = ReduceSum(cells, zero)
    scores = Slice(sums, zero, class_count, one)
    squared_norm = Gather<axis=1>(sums, minus_one)
    norm = Sqrt(squared_norm)
    unbiased = Div(scores, norm)
    ngram_logits = Add(unbiased, ngram_bias)
    weighted = Mul(ngram_logits, ngram_weight)
    logits = Add(text_logits, weighted)
"""
_ACTIVATE = """
    scaled = Div(logits, temperature)
    activated = {activation}(scaled)
    probabilities = Gather<axis=1>(activated, class_order)
"""


def build_portable_graph(
    task: Task,
    stage: Stage,
    encoder_graph: bytes,
    ngram_stage: Stage,
    ngrams: NgramClassifier,
    class_order: np.ndarray,
) -> bytes:
    """Return a graph from `input_ids`, shape (1, token_count), to `probabilities`.

    Both stages must have one vocabulary. `class_order` has the task's index of each output.
    """
    has_windows, class_count = stage.window_count > 1, len(task.labels)
    encode = (
        _AVERAGE_WINDOWS.format(frame_window=_FRAME_WINDOW.format(window="window"))
        if has_windows
        else _FRAME_WINDOW.format(window="clipped") + "text_logits = Identity(encoder_logits)"
    )
    graph = onnx.parser.parse_graph(f"""
        classifier(int64[1, tokens] input_ids) => (float[1, {class_count}] probabilities) {{
            {_SELECT_TOKENS}
            {encode}
            {_ADD_NGRAM_LOGITS.format(tokens="body" if stage.tail else "clipped")}
            {_ACTIVATE.format(activation="Sigmoid" if task.multi_label else "Softmax")}
        }}""")
    constants = _list_constants(stage, ngram_stage, ngrams) | {"class_order": class_order}
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())

    encoder = onnx.load_from_string(encoder_graph)
    dequantise_activations(encoder.graph)
    onnx.compose.add_prefix_graph(encoder.graph, "encoder_", inplace=True)
    graph.initializer.extend(encoder.graph.initializer)
    loops = [node for node in graph.node if node.op_type == "Loop"]
    nodes = (loops[0].attribute[0].g if has_windows else graph).node
    index = 1 + [node.output[0] for node in nodes].index("encoder_input_ids")
    for offset, node in enumerate(encoder.graph.node):
        nodes.insert(index + offset, node)

    (version,) = (opset.version for opset in encoder.opset_import if not opset.domain)
    model = onnx.helper.make_model(
        graph, opset_imports=[make_opsetid("", version)], ir_version=encoder.ir_version
    )
    return model.SerializeToString()


def _list_constants(
    stage: Stage, ngram_stage: Stage, ngrams: NgramClassifier
) -> dict[str, np.ndarray]:
    assert stage.frame and ngram_stage.frame
    (prefix, suffix), limb_size = stage.frame, 2 ** (HASH_SHIFT // 2)
    frame_length = len(prefix) + len(suffix)
    tail_length = max(stage.window_count * stage.tail - len(suffix), 0)
    integers = {
        "zero": 0,
        "one": 1,
        "minus_one": -1,
        "prefix": prefix,
        "suffix": suffix,
        "prefix_length": len(prefix),
        "suffix_length": len(suffix),
        "head_length": stage.window_count * stage.max_length - frame_length - tail_length,
        "tail_length": tail_length,
        **({"window_length": stage.max_length - frame_length} if stage.window_count > 1 else {}),
        "ngram_prefix": ngram_stage.frame[0],
        "ngram_suffix": ngram_stage.frame[1],
        "vocabulary_size": len(ngrams.rows) - BIGRAM_FEATURE_COUNT,
        "bigram_count": BIGRAM_FEATURE_COUNT,
        "limb_size": limb_size,
        "low_multiplier": HASH_MULTIPLIER % limb_size,
        "middle_multiplier": HASH_MULTIPLIER // limb_size % limb_size,
        "high_multiplier": HASH_MULTIPLIER // limb_size**2,
        "class_count": len(ngrams.bias),
    }
    return {name: np.array(value, np.int64, ndmin=1) for name, value in integers.items()} | {
        "ngram_rows": ngrams.rows,
        "ngram_table": ngrams.table,
        "ngram_bias": ngrams.bias.astype(np.float32),
        "ngram_weight": np.array(stage.ngram_weight, np.float32),
        "temperature": np.array(stage.temperature, np.float32),
    }
