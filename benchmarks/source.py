"""A digest of the code that a method learns by, to tell which stored runs are out of date."""

import ast
import hashlib
import re
from functools import cache
from importlib import import_module
from inspect import getsource

import grimp

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS

LEARNING = re.compile(r"mrfil_ray\.(agents|rewards|nets|data\.(batch|stores|sampler))\b")
LOOP = re.compile(r"mrfil_ray\.algorithms\.(?!(connection|migration|ray_private|refusals|device)$)")
"""All of algorithms/ except what starts Ray, refuses options, picks a GPU or opens old runs."""


class WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def meaning(source: str) -> str:
    """Without comments, docstrings or layout."""
    return ast.unparse(WithoutDocstrings().visit(ast.parse(source)))


def learning_modules(algo: str) -> list[str]:
    """What the method builds its agent and its reward from, and the loop that drives them."""
    config = getattr(algorithms, METHODS[algo].config)
    graph = grimp.build_graph("mrfil_ray", cache_dir=None)
    agent, own = config.agent_class.__module__, config.__module__
    used = {agent, *filter(LEARNING.match, graph.find_upstream_modules(agent))}
    used |= {own, *filter(LOOP.match, graph.find_upstream_modules(own))}
    # A stored run's settings are compared by their values.
    return sorted(name for name in used if not name.endswith(".settings"))


@cache
def code_digest(algo: str) -> str:
    text = "\n".join(meaning(getsource(import_module(name))) for name in learning_modules(algo))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
