"""Writes ONNX graphs in the manner of NumPy: `graph.Sigmoid(x @ weights + bias)`."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

BOOL, FLOAT = onnx.TensorProto.BOOL, onnx.TensorProto.FLOAT
INT32, INT64 = onnx.TensorProto.INT32, onnx.TensorProto.INT64
OPSET, IR_VERSION = 17, 8  # Those of 2022, so that older runtimes open the file.

Shape = Sequence[int | str | None]


def _operator(name: str) -> Callable[..., "Value"]:
    return lambda left, right: left.graph.node(name, left, right)


class Value:
    """A tensor in a graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__ = __floordiv__ = _operator("Div")
    __matmul__, __lt__, __gt__ = _operator("MatMul"), _operator("Less"), _operator("Greater")
    __and__ = _operator("And")

    def __getitem__(self, rows: Any) -> "Value":
        """Rows by their numbers, or a slice whose bounds are integers or have the shape `[1]`."""
        if not isinstance(rows, slice):
            return self.graph.Gather(self, rows)
        bounds = rows.start or 0, np.iinfo(np.int64).max if rows.stop is None else rows.stop
        return self.graph.Slice(self, *([at] if isinstance(at, int) else at for at in bounds))

    def length(self, axis: int = 0) -> "Value":
        """The size of an axis, with the shape `[1]`."""
        return self.graph.Shape(self, start=axis, end=axis + 1)

    def reshape(self, *shape: "int | Value") -> "Value":
        sizes = ([size] if isinstance(size, int) else size for size in shape)
        return self.graph.Reshape(self, self.graph.Concat(*sizes, axis=0), allowzero=1)


Values = list[Value]


class Graph:
    """Each ONNX operator is a method. An input that is not a `Value` becomes a constant."""

    def __init__(self) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._domains = {"": OPSET}
        self._numbers = itertools.count()

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return functools.partial(self.node, operator)

    def node(
        self, operator: str, *inputs: Any, outputs: int = 0, domain: str = "", **attributes: Any
    ) -> Any:
        """The operator's result, or a list of that many `outputs`. `None` leaves out an input."""
        self._domains.setdefault(domain, 1)
        names = ["" if value is None else self.constant(value).name for value in inputs]
        results = [self._new_value(operator) for _ in range(outputs or 1)]
        # ONNX Runtime 1.20 names the nodes that it fuses after ours, and refuses two alike.
        attributes |= {"name": results[0].name, "domain": domain}
        self._nodes.append(helper.make_node(operator, names, _names(results), **attributes))
        return results if outputs else results[0]

    def constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        array, constant = np.asarray(value), self._new_value("constant")
        dtype = np.float32 if array.dtype.kind == "f" else array.dtype
        self.constants[constant.name] = np.asarray(array, dtype, order="C")
        return constant

    def input(self, name: str, dtype: int, shape: Shape) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return Value(self, name)

    def arange(self, start: Any, stop: Any) -> Value:
        return self.Range(self.Squeeze(start), self.Squeeze(stop), 1)

    def splits(self, lengths: Value) -> Value:
        """Where consecutive spans of these lengths begin, and where the last one ends."""
        return self.Concat([0], self.CumSum(lengths, 0), axis=0)

    def even_splits(self, count: Value, size: int) -> Value:
        """The splits of `count` rows into spans of `size`, and a shorter last one."""
        return self.Concat(self.Range(0, self.Squeeze(count), size), count, axis=0)

    def loop(
        self,
        splits: Value,
        body: Callable[[slice, Values], tuple[Values, Values]],
        state: Sequence[Value] = (),
    ) -> tuple[Values, Values]:
        """Runs `rows, state = body(span, state)` for each span between two `splits`.

        There must be at least one. Returns each kind of rows, joined, and the last state.
        """
        starts, stops = self.Unsqueeze(splits[:-1], [1]), self.Unsqueeze(splits[1:], [1])
        outer_nodes, self._nodes = self._nodes, []
        turn, goes_on, *old = (self._new_value("loop") for _ in range(2 + len(state)))
        rows, new = body(slice(starts[turn], stops[turn]), old)
        # A loop can stack only rows of one shape, so ours go into sequences that it carries.
        lists = [self._new_value("loop") for _ in rows]
        results = [self.Identity(goes_on), *new, *map(self.SequenceInsert, lists, rows)]
        inputs = [
            helper.make_tensor_value_info(turn.name, INT64, []),
            helper.make_tensor_value_info(goes_on.name, BOOL, []),
            *(helper.make_tensor_value_info(name, FLOAT, None) for name in _names(old)),
            *(helper.make_tensor_sequence_value_info(name, FLOAT, None) for name in _names(lists)),
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, _names(results)))
        inner = helper.make_graph(self._nodes, turn.name, inputs, outputs)
        self._nodes = outer_nodes
        carried = [*state, *(self.SequenceEmpty() for _ in rows)]
        last = self.Loop(self.Size(starts), True, *carried, body=inner, outputs=len(carried))
        joined = [self.ConcatFromSequence(parts, axis=0) for parts in last[len(state) :]]
        return joined, last[: len(state)]

    def model(
        self,
        outputs: Mapping[str, tuple[Value, Shape]],
        tensor: Callable[[np.ndarray, str], onnx.TensorProto] = numpy_helper.from_array,
    ) -> onnx.ModelProto:
        """The graph with these float32 outputs. `tensor` stores a constant under its name."""
        named = [helper.make_node("Identity", [v.name], [name]) for name, (v, _) in outputs.items()]
        graph = helper.make_graph(
            self._nodes + named,
            "elmo",
            self._inputs,
            [helper.make_tensor_value_info(name, FLOAT, s) for name, (_, s) in outputs.items()],
        )
        opsets = [helper.make_opsetid(*domain) for domain in self._domains.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="elmo-tf"
        )
        for name, array in self.constants.items():  # Last, as each step above copies what it has.
            model.graph.initializer.append(tensor(array, name))
        return model

    def _new_value(self, kind: str) -> Value:
        return Value(self, f"{kind}_{next(self._numbers)}")


def _names(values: Sequence[Value]) -> list[str]:
    return [value.name for value in values]
