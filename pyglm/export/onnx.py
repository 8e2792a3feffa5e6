"""The graph as an ONNX model, in operators that onnxruntime has for doubles."""

import json
from math import inf, nan, pi
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pyglm.errors import GLMError
from pyglm.export.graph import Column, Node, Output, Search, in_order
from pyglm.export.labels import Fragment
from pyglm.version import __version__

_OPERATORS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}  # the others are named as ours
_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 2}, 9


def serialised(outputs: list[Output], name: str, missing: str, description: str) -> bytes:
    """A model with an input for each column, and the one output `name`."""
    nodes = in_order(own.node for own in outputs)
    columns = [node.value for node in nodes if node.op in ("number", "text")]
    text = {column.name for column in columns if column.kind == "labels"}
    inputs = {
        own.name: TensorProto.STRING if own.name in text else TensorProto.DOUBLE for own in columns
    }
    if not inputs:
        raise GLMError("The model uses no column, so ONNX would have no rows to predict for.")
    if name in inputs:
        raise GLMError(f"The model uses a column {name!r}. Give its output another name=.")
    graph = _Graph([name, *inputs], text, missing)
    for node in nodes:
        graph.values[node] = graph.write(node)
    result = graph.result(outputs, name, graph.add("Shape", next(iter(inputs))))
    declared = [helper.make_tensor_value_info(own, kind, ["rows"]) for own, kind in inputs.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "pyglm", declared, [result], graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="pyglm",
        producer_version=__version__,
        doc_string=description,
    )
    suffixes = [own.suffix for own in outputs if own.suffix]
    helper.set_model_props(model, {"columns": json.dumps(suffixes), "missing": missing})
    return bytes(model.SerializeToString())


class _Graph:
    """Values are the names of tensors."""

    def __init__(self, reserved: list[str], text: set[str], missing: str) -> None:
        self.text, self.missing, self.prefix = text, missing, "v"
        while any(name.startswith(self.prefix) for name in reserved):
            self.prefix += "_"
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.values: dict[Node, str] = {}
        self.positions: dict[Search, str] = {}

    def _new_name(self) -> str:
        return f"{self.prefix}{len(self.nodes) + len(self.constants)}"

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """A node. An operand that is not a name is a constant."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(helper.make_node(operator, inputs, [self._new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: Any) -> str:
        array = np.asarray(value, np.int64 if type(value) is int else None)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(array, self._new_name()))
        return str(self.constants[-1].name)

    def write(self, node: Node) -> str:
        args = [self.values[arg] for arg in node.args]
        match node.op:
            case "constant":
                return self.constant(node.value)
            case "text":
                return str(node.value.name)
            case "number":
                return self._number(node.value)
            case "known":
                return args[0]
            case "finite":
                return self.add("Where", self.add("Less", self.add("Abs", *args), inf), *args, nan)
            case "missing":
                return self._missing(node.args[0])
            case "cos":  # which only recent releases of onnxruntime have for doubles
                sine = self.add("Sin", self.add("Mul", *args, 0.5))
                return self.add("Sub", 1.0, self.add("Mul", self.add("Mul", sine, sine), 2.0))
            case "atan":
                return self._atan(*args)
            # onnxruntime drops a term that is 0, or a factor that is 1, in single precision.
            case "add" if (
                0 < abs(node.args[1].value if node.args[1].op == "constant" else 0) < 1e-37
            ):
                return self.add("Sub", args[1], self.add("Neg", args[0]))
            case "mul" | "div" if any(
                x.op == "constant" and abs(x.value - 1) < 1e-6 for x in node.args
            ):
                return self.add(node.op.title(), *(self.add("Neg", x) for x in args))
            case "lookup":
                return self.add("Gather", node.value.values, self._position(node.value.search))
            case "case":
                value = args.pop()
                while args:
                    value, args = self.add("Where", *args[-2:], value), args[:-2]
                return value
        return self.add(_OPERATORS.get(node.op, node.op.title()), *args)

    def _number(self, column: Column) -> str:
        if column.name not in self.text:
            return column.name
        absent = self.add("Equal", column.name, [self.missing])
        return self.add(
            "Cast", self.add("Where", absent, ["NaN"], column.name), to=TensorProto.DOUBLE
        )

    def _missing(self, node: Node) -> str:
        if node.op == "text":
            return self.add("Equal", self.values[node], [self.missing])
        return self.add("IsNaN", self.values[node])

    def _atan(self, x: str) -> str:
        """Newton's method for sin(y) = x cos(y), which triples the digits at each step."""
        x = self.add(
            "Where",
            self.add("Less", 1e18, self.add("Abs", x)),
            self.add("Mul", self.add("Sign", x), 1e18),
            x,
        )
        y = self.add("Mul", self.add("Div", x, self.add("Add", self.add("Abs", x), 1.0)), pi / 2)
        for _ in range(4):
            sin, cos = self.add("Sin", y), self.add("Sin", self.add("Add", y, pi / 2))
            rise = self.add("Sub", self.add("Mul", x, cos), sin)
            y = self.add(
                "Add", y, self.add("Div", rise, self.add("Add", cos, self.add("Mul", x, sin)))
            )
        return y

    def _position(self, search: Search) -> str:
        """Each row's place in the values of a lookup."""
        if search not in self.positions:
            key, count = self.values[search.key], len(search.keys)
            found = self._equal(search, key) if search.test == "eq" else self._band(search, key)
            levels = (own for own in search.keys if not isinstance(own, Fragment))
            if search.key.op != "text" or self.missing not in levels:
                found = self.add("Where", self._missing(search.key), count + 1, found)
            self.positions[search] = found
        return self.positions[search]

    def _equal(self, search: Search, key: str) -> str:
        count = len(search.keys)
        if not count:
            return self.constant(0)
        options = {"values_int64s": range(count), "default_int64": count, "domain": "ai.onnx.ml"}
        if search.key.op == "text":
            return self.add("LabelEncoder", key, keys_strings=search.keys, **options)
        whole = self.add("Cast", key, to=TensorProto.INT64)
        if isinstance(search.keys, range):
            return whole
        found = self.add("LabelEncoder", whole, keys_int64s=list(map(int, search.keys)), **options)
        exact = self.add("Equal", self.add("Cast", whole, to=TensorProto.DOUBLE), key)
        return self.add("Where", exact, found, count)

    def _band(self, search: Search, key: str) -> str:
        found = self.constant(len(search.keys))
        for i, edge in reversed(list(enumerate(search.keys))):
            found = self.add("Where", self.add(_OPERATORS[search.test], key, float(edge)), i, found)
        return found

    def result(self, outputs: list[Output], name: str, shape: str) -> Any:
        """Add the output, and return its declaration."""
        columns = [self.add("Expand", self.values[own.node], shape) for own in outputs]
        value, kind, width = columns[0], TensorProto.DOUBLE, []
        if labels := outputs[0].labels:
            text = any(isinstance(own, str) for own in labels)
            table = [*map(str, labels), self.missing] if text else [*map(float, labels), nan]
            place = self.add("Where", self.add("IsNaN", value), float(len(labels)), value)
            value = self.add("Gather", table, self.add("Cast", place, to=TensorProto.INT64))
            kind = TensorProto.STRING if text else kind
        elif outputs[0].suffix:
            upright = [self.add("Unsqueeze", own, np.ones(1, np.int64)) for own in columns]
            value, width = self.add("Concat", *upright, axis=1), [len(columns)]
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(name, kind, ["rows", *width])
