"""Static int8 quantisation of an ONNX graph.

Dynamic scales would make a text's prediction depend on the rest of its batch. A few activation
channels of an encoder are outliers, so part of each channel's magnitude is moved into the weights
(SmoothQuant, Xiao et al. 2023).
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import onnx
from onnx.helper import make_node, make_opsetid

from ..data.tokenizer import Tokens
from .graph import Graph

_MAX_WEIGHT_LEVEL = 63  # CPUs without VNNI overflow on 8-bit weights
_CONTRIB_DOMAIN = "com.microsoft"

Range = tuple[np.ndarray, np.ndarray]  # each channel's minimum and maximum


def quantise_graph(graph: Graph, calibration_set: Tokens) -> Graph:
    """Return `graph` in int8, for the activations of `calibration_set`."""
    quantiser = _GraphQuantiser(graph)
    quantiser.rewrite_graph(_measure_ranges(graph, calibration_set))
    opsets = [*graph.opsets, make_opsetid(_CONTRIB_DOMAIN, 1)]
    return replace(graph, nodes=quantiser.nodes, weights=quantiser.constants, opsets=opsets)


def dequantise_activations(graph: onnx.GraphProto) -> None:
    """Rewrite a result of `quantise_graph` in standard operators, with int8 weights only.

    Runtimes differ in a float's last digit, and rounding the activations would amplify that.
    """
    sources = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "QuantizeLinear"}
    nodes = []
    for node in graph.node:
        if node.op_type == "MatMulIntegerToFloat":
            source, weight, _, scales, *_ = node.input
            (result,), bias = node.output, node.input[6:]
            product = f"{result}.product" if bias else result
            # A runtime folds the first two into a float matrix when it loads the graph.
            nodes += [
                make_node("Cast", [weight], [f"{result}.levels"], to=onnx.TensorProto.FLOAT),
                make_node("Mul", [f"{result}.levels", scales], [f"{result}.matrix"]),
                make_node("MatMul", [sources[source], f"{result}.matrix"], [product]),
                *(make_node("Add", [product, name], [result]) for name in bias),
            ]
        elif node.op_type != "QuantizeLinear":
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers)
    )


def _find_weight_matmuls(graph: Graph) -> dict[str, str]:
    """Map the output name of each MatMul with a constant weight matrix to its input name."""
    matrices = {name for name, values in graph.weights.items() if values.ndim == 2}
    nodes = (node for node in graph.nodes if node.op_type == "MatMul" and node.input[1] in matrices)
    return {node.output[0]: node.input[0] for node in nodes}


def _measure_ranges(graph: Graph, calibration_set: Tokens) -> dict[str, Range]:
    names = sorted(set(_find_weight_matmuls(graph).values()))
    extremes: dict[str, list[np.ndarray]] = defaultdict(list)
    for outputs in graph.compute_values(calibration_set, names):
        for name, output in zip(names, outputs, strict=True):
            values = output.reshape(-1, output.shape[-1])
            extremes[name] += [values.min(axis=0), values.max(axis=0)]
    return {
        name: (np.min(values, axis=0).clip(max=0), np.max(values, axis=0).clip(min=0))
        for name, values in extremes.items()
    }


class _GraphQuantiser:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes, self.constants = graph, list[onnx.NodeProto](), dict(graph.weights)
        self.matmuls = _find_weight_matmuls(graph)
        self._consumers = defaultdict(list)
        for node in graph.nodes:
            for name in node.input:
                self._consumers[name].append(node)
        self._smoothing: dict[str, np.ndarray] = {}
        self._fused_outputs: set[str] = set()

    def _get_constant_rank(self, name: str) -> int | None:
        return self.constants[name].ndim if name in self.constants else None

    def _add_constant(self, name: str, values: np.ndarray | np.generic) -> str:
        self.constants[name] = np.asarray(values)
        return name

    def rewrite_graph(self, ranges: dict[str, Range]) -> None:
        for node in self.graph.nodes:
            if node.output[0] in self.matmuls:
                self._quantise_matmul(node, ranges[node.input[0]])
            elif node.op_type == "Gather" and self._get_constant_rank(node.input[0]) == 2:
                self._quantise_gather(node)
            elif node.output[0] not in self._fused_outputs:
                self.nodes.append(node)

    def _quantise_input(self, name: str, low: np.ndarray, high: np.ndarray) -> None:
        magnitudes = np.maximum(high, -low)
        # A channel that is small in the calibration set may be large in another text.
        self._smoothing[name] = smoothing = np.sqrt(
            magnitudes.clip(min=np.median(magnitudes) + 1e-6)
        )
        smoothed_min, smoothed_max = (low / smoothing).min(), (high / smoothing).max()
        scale = np.float32(max(smoothed_max - smoothed_min, 1e-6) / 255)
        factors = self._add_constant(f"{name}.factors", 1 / smoothing)
        parameters = [
            self._add_constant(f"{name}.scale", scale),
            self._add_constant(f"{name}.zero", np.uint8(round(-smoothed_min / scale))),
        ]
        self.nodes += [
            make_node("Mul", [name, factors], [f"{name}.smooth"]),
            make_node("QuantizeLinear", [f"{name}.smooth", *parameters], [f"{name}.int8"]),
        ]

    def _quantise_matmul(self, node: onnx.NodeProto, input_range: Range) -> None:
        source, (result,) = node.input[0], node.output
        if source not in self._smoothing:
            self._quantise_input(source, *input_range)
        weight = self.constants[node.input[1]] * self._smoothing[source][:, None]
        quantised, scales = _quantise_weights(weight, axis=0, max_level=_MAX_WEIGHT_LEVEL)
        inputs = [
            f"{source}.int8",
            self._add_constant(f"{result}.weight", quantised),
            f"{source}.scale",
            self._add_constant(f"{result}.scales", scales[0]),
            f"{source}.zero",
        ]
        consumer, *others = self._consumers[result]
        bias = [name for name in consumer.input if self._get_constant_rank(name) == 1]
        if consumer.op_type == "Add" and bias and not others:
            inputs, result = [*inputs, "", *bias], consumer.output[0]
            self._fused_outputs.add(result)
        self.nodes.append(
            make_node("MatMulIntegerToFloat", inputs, [result], domain=_CONTRIB_DOMAIN)
        )

    def _quantise_gather(self, node: onnx.NodeProto) -> None:
        """Quantise an embedding table, with a scale for each row."""
        (table, ids), (result,) = node.input, node.output
        quantised, scales = _quantise_weights(self.constants[table], axis=1, max_level=127)
        rows, row_scales, floats = (f"{result}.{part}" for part in ("rows", "sizes", "floats"))
        self.nodes += [
            make_node("Gather", [self._add_constant(f"{table}.int8", quantised), ids], [rows]),
            make_node("Gather", [self._add_constant(f"{table}.scales", scales), ids], [row_scales]),
            make_node("Cast", [rows], [floats], to=onnx.TensorProto.FLOAT),
            make_node("Mul", [floats, row_scales], [result]),
        ]


def _quantise_weights(
    values: np.ndarray, axis: int, max_level: int
) -> tuple[np.ndarray, np.ndarray]:
    buffer = np.abs(values)
    scales = buffer.max(axis=axis, keepdims=True).clip(min=1e-9) / max_level
    return np.rint(np.divide(values, scales, out=buffer), out=buffer).astype(np.int8), scales
