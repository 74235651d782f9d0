"""Writes a network as ONNX, in the few operators of opset 15 that Unity and others all run."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from qport.errors import QportError
from qport_api.network import NORM_EPSILON, NOTHING, Inputs, Layer, Network
from qport_api.v1.snapshots_pb2 import SnapshotHead, SnapshotPart

_OPSET, _IR_VERSION = 15, 8
_FLOAT32 = np.finfo(np.float32)
_HUGE = 1e30


def write_onnx(file: BinaryIO, head: SnapshotHead, parts: Iterable[SnapshotPart]) -> int:
    """The graph takes "observations", games x features, and gives "values", games x actions."""
    if not head.HasField("network"):
        raise QportError(
            f'Table "{head.table}" has no network to write as ONNX. Export it with --policy, or '
            f"make one with `qport relearn {head.table} NEW --learner network`."
        )
    network, graph = Network.from_message(head.network), _Graph()
    _check_fits(head.table, network)
    signal = _inputs(graph, network.inputs)
    for layer in network.layers[:-1]:
        sums = graph.add("Gemm", signal, *layer)
        mean_square = graph.add("ReduceMean", graph.add("Mul", sums, sums), axes=[1])
        size = graph.add("Sqrt", graph.add("Add", mean_square, NORM_EPSILON))
        signal = graph.add("Div", graph.add("Relu", sums), size)
    graph.add("Mul", _means(graph, signal, network.layers[-1], network.support), network.unit)
    graph.nodes[-1].output[0] = "values"

    names = {"features": [feature.name for feature in head.features], "actions": [*head.actions]}
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["games", len(names[axis])])]
        for name, axis in (("observations", "features"), ("values", "actions"))
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, head.table, ends[0], ends[1], graph.constants),
        producer_name="qport",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(model, {axis: json.dumps(listed) for axis, listed in names.items()})
    file.write(model.SerializeToString())
    return 0


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Return the name of the result. An operand is such a name, or else a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        result = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, numbers: Any) -> str:
        array, name = np.asarray(numbers), f"constant_{len(self.constants)}"
        array = array if array.dtype == np.int64 else array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _inputs(graph: _Graph, inputs: Inputs) -> str:
    own = graph.add("Gather", "observations", inputs.feature, axis=1)
    other = graph.add("Gather", "observations", np.maximum(inputs.minus, 0), axis=1)
    other = graph.add("Mul", other, inputs.minus != NOTHING)
    moved = graph.add("Sub", graph.add("Sub", own, other), inputs.offset)
    scaled = graph.add("Mul", moved, np.where(inputs.flag, 0, inputs.scale))
    scaled = graph.add("Clip", scaled, -_HUGE, _HUGE)
    squashed = graph.add("Div", scaled, graph.add("Add", graph.add("Abs", scaled), 1.0))
    # A flag's feature is a whole number, so this is 1 where it equals the offset, and otherwise 0.
    equal = graph.add("Relu", graph.add("Sub", 1.0, graph.add("Abs", moved)))
    return graph.add("Add", squashed, graph.add("Mul", equal, inputs.flag))


def _means(graph: _Graph, signal: str, last: Layer, support: Any) -> str:
    outputs = np.arange(len(last.biases)).reshape(-1, 1 + len(support))
    typical, logits = (
        graph.add("Gemm", signal, last.weights[:, columns], last.biases[columns])
        for columns in (outputs[:, 0], outputs[:, 1:].ravel())
    )
    odds = graph.add("Softmax", graph.add("Reshape", logits, np.array([-1, len(support)])), axis=1)
    surprise = graph.add("MatMul", odds, support[:, None])
    return graph.add("Add", typical, graph.add("Reshape", surprise, np.array([-1, len(outputs)])))


def _check_fits(table: str, network: Network) -> None:
    """Refuse numbers that the graph's 32-bit floats would turn into wrong choices."""
    inputs = network.inputs
    offset, scale = np.abs(inputs.offset), inputs.scale[~inputs.flag]
    sizes = np.append(scale[scale > 0], network.unit)
    # A difference is rounded as its features are, whose own inputs come first.
    pairs = np.flatnonzero(inputs.minus != NOTHING)
    offset[pairs] = np.maximum(offset[inputs.feature[pairs]], offset[inputs.minus[pairs]])
    # Rounding a feature must move its input by far less than the input's own range.
    blurred = offset * inputs.scale * _FLOAT32.eps > 1e-3
    if blurred.any() or offset.max() > _HUGE or ((sizes < 1 / _HUGE) | (sizes > _HUGE)).any():
        raise QportError(
            f'The features or rewards of table "{table}" are too large or too small for the '
            "32-bit floats of ONNX. Export it with --policy, or send numbers nearer to 1."
        )
