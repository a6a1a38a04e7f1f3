"""Has `a @ b` in a module of model code call `ops.matmul`.

Python looks an operator up on `mx.array`, which is not ours to change. So the module's source is
compiled again with a call in place of each `@`, and its functions are given the new code.
"""

import ast
import functools
import gc
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import mlx.core as mx

from . import ops

_CALLED = "_exo_matmul"


@functools.cache
def route(module: ModuleType) -> None:
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or b" @ " not in (source := path.read_bytes()):
        return
    tree = ast.fix_missing_locations(_OperatorToCall().visit(ast.parse(source)))
    compiled = compile(tree, path, "exec", dont_inherit=True)
    rewritten = {_place_of(code): code for code in _code_in(compiled)}
    setattr(module, _CALLED, _matmul)
    for function in _functions_in(module):
        # Two lambdas may share a place. Those within a function come with its code.
        if function.__globals__ is vars(module) and function.__name__ != "<lambda>":
            function.__code__ = rewritten.get(_place_of(function.__code__), function.__code__)


def _matmul(a: Any, b: Any) -> Any:  # noqa: ANN401
    """Model code also multiplies NumPy's arrays."""
    return ops.matmul(a, b) if isinstance(a, mx.array) and isinstance(b, mx.array) else a @ b


class _OperatorToCall(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.MatMult):
            return node
        call = ast.Call(ast.Name(_CALLED, ast.Load()), [node.left, node.right], [])
        return ast.copy_location(call, node)


def _place_of(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def _functions_in(owner: ModuleType | type) -> Iterator[FunctionType]:
    """Also those inside a wrapper, such as a property or a function that MLX has compiled."""
    for value in list(vars(owner).values()):
        if isinstance(value, type):
            if isinstance(owner, ModuleType) and value.__module__ == owner.__name__:
                yield from _functions_in(value)
        elif callable(value) or isinstance(value, property | classmethod):
            inner = (value, *gc.get_referents(value))
            # A compiled function would pass `isinstance`.
            yield from (each for each in inner if type(each) is FunctionType)
