"""Reads the shapes of matrix products from the code that torch.compile has generated. It gives `products`.

PyTorch cannot describe an operator within a CUDA graph, and this code spells out each size and stride.
"""

import ast
import json
import sys
from collections.abc import Iterator
from typing import Any

# By their names in `extern_kernels`. All tensors of one call have the same type.
PRODUCTS = {"mm": "mm", "bmm": "bmm", "addmm": "addmm", "bias_addmm": "addmm", "baddbmm": "baddbmm"}

Tensor = dict[str, Any]


def constant(node: ast.expr) -> Any:
    """None where it is symbolic."""
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def layout(shape: ast.expr, strides: ast.expr) -> Tensor:
    return {"shape": constant(shape), "strides": constant(strides)}


def unknown(node: ast.expr) -> Tensor:
    """Its place in the code stands for its memory."""
    return {"storage": (node.lineno << 16 | node.col_offset, 0)}


def tensor_of(node: ast.expr, known: "dict[str, Tensor]") -> Tensor:
    """As much as the code says of it."""
    if isinstance(node, ast.Name):
        return known.setdefault(node.id, unknown(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        if node.func.id.startswith("empty_strided_") and isinstance(dtype := node.args[2], ast.Attribute):
            return {**unknown(node), "dtype": dtype.attr, **layout(*node.args[:2])}
        if node.func.id == "reinterpret_tensor":
            base, offset = tensor_of(node.args[0], known), sum(constant(it) or 0 for it in node.args[3:])
            return {**base, "storage": (base["storage"][0], base["storage"][1] + offset), **layout(*node.args[1:3])}
    return unknown(node)


def describe_product(name: str, call: ast.Call, known: "dict[str, Tensor]") -> "str | None":
    tensors = [tensor_of(it, known) for it in (*call.args, *(it.value for it in call.keywords if it.arg == "out"))]
    dtypes = {it["dtype"] for it in tensors if "dtype" in it}
    if (
        len(dtypes) != 1
        or len(tensors) == len(call.args)
        or not all(it.get("shape") and it["strides"] for it in tensors)
    ):
        return None
    dtype = dtypes.pop()
    whole = [{**it, "dtype": dtype, "element": getattr(sys.modules["torch"], dtype).itemsize} for it in tensors]
    return json.dumps({"name": f"aten::{PRODUCTS[name]}", "inputs": whole[:-1], "outputs": whole[-1:]})


def products_in(function: ast.FunctionDef) -> "Iterator[tuple[int, str]]":
    known: dict[str, Tensor] = {}
    statements = (it for it in ast.walk(function) if isinstance(it, (ast.Assign, ast.Expr)))
    for statement in sorted(statements, key=lambda it: it.lineno):
        value = statement.value
        if isinstance(statement, ast.Assign):
            if isinstance(target := statement.targets[0], ast.Name):
                known[target.id] = dict(tensor_of(value, known))
        elif isinstance(value, ast.Call):
            owner, _, name = ast.unparse(value.func).rpartition(".")
            if name == "assert_size_stride":
                tensor_of(value.args[0], known).update(layout(*value.args[1:3]))
            elif name == "assert_size_stride_grouped":
                for tensor, shape, strides in zip(*(getattr(it, "elts", []) for it in value.args[:3])):
                    tensor_of(tensor, known).update(layout(shape, strides))
            elif owner == "extern_kernels" and name in PRODUCTS and (text := describe_product(name, value, known)):
                yield statement.lineno, text


def products(source: str) -> "dict[int, str]":
    """By its line, each product whose sizes are fixed, as the report keeps an operator."""
    functions = (it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.FunctionDef))
    return {line: text for function in functions for line, text in products_in(function)}
