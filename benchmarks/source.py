"""A digest of the code that a method learns by, to tell which stored runs are out of date."""

import ast
import hashlib
from functools import cache
from importlib import import_module
from inspect import getsource

import grimp

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS


class WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def meaning(source: str) -> str:
    """Without comments, docstrings or layout."""
    return ast.unparse(WithoutDocstrings().visit(ast.parse(source)))


def learning_modules(algo: str) -> list[str]:
    agent = getattr(algorithms, METHODS[algo].config).agent_class.__module__
    graph = grimp.build_graph("mrfil_ray", exclude_type_checking_imports=True, cache_dir=None)
    used = graph.find_upstream_modules(agent) | {agent}
    return sorted(name for name in used if name.startswith("mrfil_ray.agents."))


@cache
def code_digest(algo: str) -> str:
    text = "\n".join(meaning(getsource(import_module(name))) for name in learning_modules(algo))
    return hashlib.sha256(text.encode()).hexdigest()[:16] + "\n"
