"""Reads a biLM's options, and which variable is which weight, from the wiring of a Hub graph.

Exporters name things differently, so no name is looked at. What this misreads, the proof refuses.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from elmo_tf.loaders.hub.graph import Graph, Node
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.parts import lstm_prefix

_ADDS = "Add", "AddV2", "BiasAdd"
_END_OF_STEP = "NextIteration", "TensorArrayWriteV3"
_USUAL_MAX_CHARACTERS = 50

Value = TypeVar("Value")


class NotElmo(Exception):
    """Says what a graph has, or lacks, that ELMo's does not."""


class _Affine(NamedTuple):
    """A product with a variable, plus a variable."""

    product: Node
    total: Node
    weights: str
    biases: str
    feeds: set[str]  # The ops that take the result.


class Roles:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._shapes = graph, graph.variables()
        self.variables: dict[str, str] = {}  # The module's name for each array of weights.hdf5.
        products = self._affine_maps("MatMul")
        self.options = {
            "char_cnn": self._convolutions() | self._highways_and_projection(products),
            "lstm": self._stacks([gates for gates in products if "Split" in gates.feeds]),
        }
        self._mix()

    def _affine_maps(self, op: str) -> list[_Affine]:
        graph = self._graph
        return [
            _Affine(product, total, weights, biases, {node.op for node in graph.readers(total)})
            for product in graph.find(op)
            if (weights := graph.variable_of(product))
            for total in graph.readers(product)
            if total.op in _ADDS and (biases := graph.variable_of(total))
        ]

    def _convolutions(self) -> dict[str, Any]:
        graph = self._graph
        filters: dict[int, _Affine] = {}
        activations, lengths = [], []
        for conv in self._affine_maps("Conv2D"):
            path = graph.downstream(conv.total, until=["ConcatV2", "MatMul"])
            names = {node.name for node in path}
            joins = [graph.operands(node) for node in path if node.op == "ConcatV2"]
            places = (k for join in joins for k, node in enumerate(join) if node.name in names)
            filters[next(places, 0)] = conv
            activations.append(next((n.op for n in path if n.op in ("Relu", "Tanh")), None))
            width = self._shapes[conv.weights][1]
            lengths += [n.attr["ksize"].list.i[2] + width - 1 for n in path if n.op == "MaxPool"]
        if not filters or not all(activations):
            raise NotElmo("it has no convolutions over characters, with relu or tanh")
        for k, conv in filters.items():
            self.variables |= {f"CNN/W_cnn_{k}": conv.weights, f"CNN/b_cnn_{k}": conv.biases}
        tables = graph.variables(upstream_of=filters[0].product.input[0])
        self.variables["char_embed"] = table = _only(tables, "tables of characters")
        return {
            "activation": str(_only(activations, "activations")).lower(),
            "embedding": {"dim": self._shapes[table][1]},
            "filters": [self._shapes[filters[k].weights][1::2] for k in sorted(filters)],
            "max_characters_per_token": _only(lengths or [_USUAL_MAX_CHARACTERS], "token lengths"),
        }

    def _highways_and_projection(self, products: list[_Affine]) -> dict[str, Any]:
        # A product that comes later has more nodes before it.
        by_depth = sorted(products, key=lambda affine: len(self._graph.upstream(affine.product)))
        gates: dict[str, list[str]] = {"carry": [], "transform": []}
        for affine in by_depth:
            if affine.feeds & {"Sigmoid", "Relu"}:
                gate = "carry" if "Sigmoid" in affine.feeds else "transform"
                if affine.weights in gates[gate]:
                    continue  # The same layer, for the sentence markers.
                name = f"CNN_high_{len(gates[gate])}/{{}}_{gate}"
                gates[gate].append(affine.weights)
            elif "Split" not in affine.feeds:
                name = "CNN_proj/{}_proj"
            else:
                continue
            self.variables |= {name.format("W"): affine.weights, name.format("b"): affine.biases}
        return {"n_highway": len(gates["carry"])}

    def _stacks(self, lstms: list[_Affine]) -> dict[str, Any]:
        graph = self._graph

        def lstms_before(node: Node) -> list[_Affine]:
            before = {earlier.name for earlier in graph.upstream(node)}
            return [lstm for lstm in lstms if lstm.product.name in before]

        # Each layer is [forward; backward], and the top one is made by all the LSTMs.
        for join in graph.find("ConcatV2"):
            stacks = [lstms_before(half) for half in graph.operands(join)[:-1]]
            found = {lstm.weights for stack in stacks for lstm in stack}
            if (
                lstms
                and [2 * len(stack) for stack in stacks] == [len(found)] * 2 == [len(lstms)] * 2
            ):
                break
        else:
            raise NotElmo("it has no forward and backward LSTMs whose outputs are joined")
        layers = [
            [
                self._lstm(lstm, lstm_prefix(direction, k))
                for k, lstm in enumerate(sorted(stack, key=lambda s: len(lstms_before(s.product))))
            ]
            for direction, stack in enumerate(stacks)
        ]
        skips = [layer.pop("skips") for stack in layers for layer in stack[1:]]
        every = [layer for stack in layers for layer in stack]
        return {
            key: _only((layer[key] for layer in every), f"values of {key}")
            for key in ("dim", "projection_dim", "cell_clip", "proj_clip")
        } | {
            "n_layers": len(layers[0]),
            "use_skip_connections": _only(skips or [False], "kinds of skip connection"),
        }

    def _lstm(self, gates: _Affine, name: str) -> dict[str, Any]:
        graph = self._graph
        self.variables |= {f"{name}/W_0": gates.weights, f"{name}/B": gates.biases}
        cell, output = graph.downstream(gates.total, until=["MatMul", *_END_OF_STEP]), []
        for node in cell:
            if node.op == "MatMul" and (projection := graph.variable_of(node)):
                self.variables[f"{name}/W_P_0"] = projection
                output = graph.downstream(node, until=_END_OF_STEP)
        step_input = graph.operands(graph.operands(gates.product)[0])[0]  # The x of [x; h].
        sums = (node for node in cell + output if node.op in _ADDS)
        rows, columns = self._shapes[gates.weights]
        return {
            "dim": columns // 4,
            "projection_dim": rows // 2,
            "cell_clip": self._clip(cell),
            "proj_clip": self._clip(output),
            "skips": any(step_input in graph.operands(node) for node in sums),
        }

    def _clip(self, nodes: list[Node]) -> float | None:
        """The proof's few sentences may never reach a clip, so both its bounds are read here."""
        graph = self._graph
        upper = [graph.constant_of(n) for n in nodes if n.op in ("Minimum", "ClipByValue")]
        lower = [graph.constant_of(n) for n in nodes if n.op == "Maximum"]
        lower += [graph.constant_of(n, 1) for n in nodes if n.op == "ClipByValue"]
        if len(upper) > 1 or upper != [-bound for bound in lower]:
            raise NotElmo(f"an LSTM is clipped from {lower} to {upper}, not evenly about zero")
        return upper[0] if upper else None

    def _mix(self) -> None:
        graph = self._graph
        scalars = [name for node in graph.find("Softmax") for name in graph.variables(node.name)]
        used = graph.variables(upstream_of=graph.outputs["elmo"])
        unused = (name for name in used if name not in self.variables.values())
        gammas = (name for name in unused if used[name] in [(), (1,)])
        self.variables[MIX[0]] = _only(scalars, "sets of weights for the mix")
        self.variables[MIX[1]] = _only(gammas, "scales for the mix")


def _only(values: Iterable[Value], what: str) -> Value:
    distinct = set(values)
    if len(distinct) != 1:
        raise NotElmo(f"it has {len(distinct)} {what}, where ELMo has one")
    return distinct.pop()
