"""Finds the source of torch.compile's kernels. The agent runs this after products.py, and then calls `follow_compiler`.

Inductor's code names the graph nodes of each launch in a comment, and the nodes know their modules and lines. A
cached graph has lost that, so AOTAutograd traces again. The kernels still come from the user's own cache.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

COMMENT = re.compile(r"\s*# .*Source Nodes: \[(.*)\], Original ATen: \[(.*)\]")
FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')
# These move no data, and would only lengthen a fused kernel's name.
VIEWS = {"view", "_unsafe_view", "t", "transpose", "permute", "expand", "unsqueeze", "squeeze", "slice", "select"}
VIEWS |= {"split", "split_with_sizes", "detach", "alias", "as_strided"}
NO_ORIGINS = (
    b"With this PyTorch, kernels of torch.compile go to the compiled function, and not to its modules and lines."
)
NO_BACKWARD = b"With this PyTorch, some kernels of torch.compile's backward pass have no modules."


def module_path(source: str) -> str:
    """`blocks.0` for `L['self']._modules['blocks']._modules['0']`, and for its other spellings."""
    words = [it for it in re.findall(r"\w+", source) if it not in ("getattr", "_modules", "_orig_mod")]
    return ".".join(words[2:] if words[:1] in (["L"], ["G"]) else words[1:])


def frames_by_node(graph: Any) -> "dict[str, list[str]]":
    """By the names that the comments use. A backward node has the modules of its forward one."""
    frames = {}
    for node in graph.graph.nodes:
        meta = node.meta
        name = meta["from_node"][0].name if meta.get("from_node") else node.name
        lines = FRAME.findall(meta.get("stack_trace") or "")
        modules = (meta.get("nn_module_stack") or meta.get("fwd_nn_module_stack") or {}).values()
        own = [f"line {file}:{line} {function}" for file, line, function in lines if "-packages/torch/" not in file]
        own += [f"module {path}" for path in dict.fromkeys(module_path(it[0]) for it in modules) if path]
        if own and node.op == "call_function":
            frames[name] = own
    return frames


def origins(source: str, frames: "dict[str, list[str]]") -> "Iterator[list[str]]":
    """For each launch its line's number, and the frames of its last node that has any."""
    lines = source.splitlines()
    for number, line in enumerate(lines, 1):
        if found := COMMENT.match(line):
            nodes, operators = (part.split(", ") for part in found.groups())
            known = [frames[name] for name in nodes if name in frames]
            own = next((it for it in reversed(known) if it[-1].startswith("module")), known[-1] if known else [])
            names = [name for name in (it.partition(".")[2] for it in operators) if name and name not in VIEWS]
            # A library's operator names itself.
            is_fused = names and any(".run(" in it for it in lines[number : number + 3])
            yield [str(number), *own, *(["operator compiled: " + " + ".join(names)] if is_fused else [])]
        elif line.lstrip().startswith("def "):
            yield [str(number)]


def with_products(launches: "list[list[str]]", products: "dict[int, str]") -> "Iterator[list[str]]":
    """A product's arguments hold for its one line. A later entry for a line replaces an earlier one."""
    for line, text in products.items():
        _, *frames = next((it for it in reversed(launches) if int(it[0]) <= line), [""])
        yield [str(line), *frames, f"arguments {text}"]
        yield [str(line + 1), *frames]
    yield from launches


def follow_compiler(origin_address: int, note_address: int, find_products: "Callable[[str], dict[int, str]]") -> None:
    say = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(note_address)
    with_modules: set[bool] = set()
    note = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(origin_address)
    backend = sys.modules["torch"]._TorchCompileInductorWrapper
    call_backend = backend.__call__

    def noting(compile_graph: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(compile_graph)
        def compile_and_note(graph: Any, *arguments: Any, **keywords: Any) -> Any:
            frames = {}
            with contextlib.suppress(Exception):
                frames = frames_by_node(graph)
            compiled = compile_graph(graph, *arguments, **keywords)
            try:
                path = importlib.import_module("torch._inductor.codecache").get_path(compiled.cache_key, "py")[2]
                with open(path, encoding="utf-8") as file:
                    source = file.read()
                launches, products = list(origins(source, frames)), {}
                with contextlib.suppress(Exception):
                    products = find_products(source)
                for rows in with_products(launches, products):
                    note("\n".join([os.path.basename(path), *rows]).encode())
                has_modules = any(row.startswith("module") for rows in launches for row in rows)
                if keywords.get("is_backward") and True in with_modules and not has_modules:
                    say(NO_BACKWARD)
                with_modules.add(has_modules)
            except Exception:  # noqa: BLE001
                say(NO_ORIGINS)
            return compiled

        return compile_and_note

    @functools.cache
    def prepare() -> None:
        try:
            inductor: Any = importlib.import_module("torch._inductor.compile_fx")
            inductor._compile_fx_inner = noting(inductor._compile_fx_inner)
        except (ImportError, AttributeError):
            say(NO_ORIGINS)

    @functools.wraps(call_backend)
    def trace_again_and_call(*arguments: Any, **keywords: Any) -> Any:
        prepare()
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(Exception):
                config = importlib.import_module("torch._functorch.config")
                stack.enter_context(config.patch(enable_autograd_cache=False))
            return call_backend(*arguments, **keywords)

    backend.__call__ = trace_again_and_call
