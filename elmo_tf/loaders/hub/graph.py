"""The graph of a TensorFlow 1 Hub module: which ops it may have, how to walk it, how to run it."""

import collections
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from elmo_tf.errors import ModelError
from elmo_tf.loaders.export import SAVED_MODEL

Node = Any  # A NodeDef.

TIMEOUT_SECONDS = 300

# None of these touches a file or the network, or calls a function.
SAFE_OPS = frozenset(
    """
    Const Placeholder PlaceholderWithDefault NoOp Identity IdentityN StopGradient Assert
    VarHandleOp VarIsInitializedOp ReadVariableOp AssignVariableOp ResourceGather
    VariableV2 IsVariableInitialized Assign RandomUniform RandomStandardNormal TruncatedNormal
    Enter Exit LoopCond Merge NextIteration Switch
    TensorArrayV3 TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3
    TensorArrayWriteV3
    DecodeRaw SparseFillEmptyRows SparseReshape SparseToDense StringJoin StringLength StringSplit
    StringSplitV2 StaticRegexFullMatch Substr
    BroadcastTo Cast ConcatV2 ExpandDims Fill Gather GatherNd GatherV2 OneHot OnesLike Pack Pad
    PadV2 Range Rank Reshape ReverseSequence ReverseV2 ScatterNd Shape Size Slice Split SplitV
    Squeeze StridedSlice Tile Transpose Unpack Where ZerosLike
    All Any Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual
    Select SelectV2
    Abs Add AddN AddV2 BiasAdd ClipByValue Conv2D Cumsum Div DivNoNan Exp Floor FloorDiv FloorMod
    L2Loss MatMul Max MaxPool Maximum Mean Min Minimum Mul Neg Pow Prod RealDiv Relu Rsqrt Sigmoid
    Softmax Sqrt Square Sub Sum Tanh
    """.split()  # noqa: SIM905
)
# A graph may hold these to store its variables, so long as no output needs them. They never run.
_SAVER_OPS = frozenset({"RestoreV2", "SaveV2", "MergeV2Checkpoints", "ShardedFilename"})
_VARIABLES = "VarHandleOp", "VariableV2"
_COPIES = "Identity", "Enter", "ReadVariableOp", "StopGradient"


class Graph:
    """The nodes that ELMo's outputs need. Making one runs nothing."""

    def __init__(self, saved_model: bytes, source: object) -> None:
        try:
            graphs = list(SavedModel.FromString(saved_model).meta_graphs)
        except DecodeError:
            graphs = []
        if not graphs:
            raise ModelError(f"{SAVED_MODEL} of {source} is damaged or cut short. Fetch it again.")
        for graph in graphs:
            unused = _SAVER_OPS if graph.HasField("saver_def") else {"RestoreV2"}
            _check_ops(graph.graph_def.node, SAFE_OPS | unused, source)
            for function in graph.graph_def.library.function:
                _check_ops(function.node_def, SAFE_OPS, source)

        graph = min(graphs, key=lambda graph: len(graph.meta_info_def.tags))  # Not that to train.
        signatures = graph.signature_def
        signature = signatures.get("tokens") or signatures.get("default")
        if signature is None or "elmo" not in signature.outputs:
            raise ModelError(
                f"{source} is a Hub module, but not ELMo: it has no output named elmo. Name the "
                "module of an ELMo model."
            )
        self.inputs = {name: tensor.name for name, tensor in signature.inputs.items()}
        self.outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
        self._versions = graph.graph_def.versions
        self._nodes = {node.name: node for node in graph.graph_def.node}
        ends = map(self.node, [*self.inputs.values(), *self.outputs.values()])
        needed = _reach(ends, lambda node: map(self.node, node.input))
        self._nodes = {node.name: node for node in needed}
        _check_ops(needed, SAFE_OPS, source)
        self._readers = collections.defaultdict(list)
        for node in needed:
            for operand in self.operands(node):
                self._readers[operand.name].append(node)

    def node(self, tensor: str) -> Node:
        return self._nodes[tensor.removeprefix("^").partition(":")[0]]

    def find(self, *ops: str) -> list[Node]:
        return [node for node in self._nodes.values() if node.op in ops]

    def operands(self, node: Node) -> list[Node]:
        """The nodes whose values it takes, without those that it only waits for."""
        return [self.node(name) for name in node.input if not name.startswith("^")]

    def readers(self, node: Node) -> list[Node]:
        return self._readers[node.name]

    def upstream(self, node: Node) -> list[Node]:
        return _reach([node], self.operands)

    def downstream(self, node: Node, until: Collection[str]) -> list[Node]:
        """What is computed from `node`, nearest first, as far as any of the ops `until`."""
        return _reach(self.readers(node), lambda n: [] if n.op in until else self.readers(n))

    def origin(self, node: Node) -> Node:
        """The node that made this value, before it was handed on unchanged."""
        return _reach([node], lambda n: self.operands(n)[:1] if n.op in _COPIES else [])[-1]

    def variable_of(self, node: Node) -> str | None:
        """The name of the variable that is one of its operands."""
        origins = map(self.origin, self.operands(node))
        return next((origin.name for origin in origins if origin.op in _VARIABLES), None)

    def constant_of(self, node: Node, operand: int = -1) -> float:
        """The number that is one of its operands."""
        tensor = self.origin(self.operands(node)[operand]).attr["value"].tensor
        (value,) = tensor.float_val or np.frombuffer(tensor.tensor_content, np.float32)
        return float(str(np.float32(value)))  # 0.7 as it was written, not 0.699999988.

    def variables(self, upstream_of: str | None = None) -> dict[str, tuple[int, ...]]:
        """The shapes of all variables, or of those that one output is computed from."""
        nodes = self._nodes.values()
        return {
            node.name: tuple(dim.size for dim in node.attr["shape"].shape.dim)
            for node in (self.upstream(self.node(upstream_of)) if upstream_of else nodes)
            if node.op in _VARIABLES
        }

    def run(
        self, inputs: dict[str, Any], outputs: Iterable[str], read: Callable[[str], np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Runs on the CPU, with variables from `read`. Those that it writes to start from zero."""
        state = {self.variable_of(node) for node in self.find("AssignVariableOp", "Assign")}
        config = tf.compat.v1.ConfigProto(
            device_count={"GPU": 0}, operation_timeout_in_ms=1000 * TIMEOUT_SECONDS
        )
        with tf.Graph().as_default() as graph, tf.compat.v1.Session(config=config) as session:
            tf.graph_util.import_graph_def(self._bare_definition(), name="")
            assignments, values = [], {}
            for name in self.variables():
                variable, value = graph.get_tensor_by_name(f"{name}:0"), read(name)
                fed = tf.compat.v1.placeholder(value.dtype)
                values[fed] = np.zeros_like(value) if name in state else value
                if variable.dtype == tf.resource:
                    assignments.append(tf.raw_ops.AssignVariableOp(resource=variable, value=fed))
                else:
                    assignments.append(tf.raw_ops.Assign(ref=variable, value=fed).op)
            session.run(assignments, values)
            return session.run(
                {name: self.outputs[name] for name in outputs},
                {self.inputs[name]: value for name, value in inputs.items()},
            )

    def _bare_definition(self) -> Any:
        """With no functions, no devices, and none of the attributes that steer the runtime."""
        definition = tf.compat.v1.GraphDef(versions=self._versions)
        for node in self._nodes.values():
            attributes = {key: node.attr[key] for key in node.attr if not key.startswith("_")}
            definition.node.add(name=node.name, op=node.op, input=node.input, attr=attributes)
        return definition


def _reach(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Breadth first."""
    found: dict[str, Node] = {}
    waiting = collections.deque(starts)
    while waiting:
        node = waiting.popleft()
        if node.name not in found:
            found[node.name] = node
            waiting.extend(neighbours(node))
    return list(found.values())


def _check_ops(nodes: Iterable[Node], allowed: frozenset[str], source: object) -> None:
    if others := sorted({node.op for node in nodes} - allowed):
        raise ModelError(
            f"{source} is not an ELMo module that is safe to run: its graph has "
            f"{', '.join(map(ascii, others[:5])):.200}, and only ops that are known to touch no "
            "file or network are allowed. Nothing was run."
        )
