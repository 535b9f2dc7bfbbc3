"""A digest of the code that a method learns by, to tell which stored runs are out of date."""

import ast
import hashlib
from functools import cache
from importlib import import_module
from inspect import getsource

import grimp

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS

LEARNING = tuple(
    f"mrfil_ray.{name}"
    for name in (
        "algorithms",
        "agents",
        "rewards",
        "nets",
        "data.batch",
        "data.stores",
        "data.sampler",
    )
)
OWN_HELPERS = {"mrfil_ray.algorithms.reward_actor"}


class WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def meaning(source: str) -> str:
    """Without comments, docstrings or layout."""
    return ast.unparse(WithoutDocstrings().visit(ast.parse(source)))


def learning_modules(algo: str) -> list[str]:
    """The method's file in algorithms/, and what it builds its agent and its reward from."""
    config = getattr(algorithms, METHODS[algo].config)
    graph = grimp.build_graph("mrfil_ray", cache_dir=None)
    agent = config.agent_class.__module__
    used = graph.find_upstream_modules(agent) | {agent, config.__module__}
    used |= graph.find_modules_directly_imported_by(config.__module__) & OWN_HELPERS
    return sorted(name for name in used if name.startswith(LEARNING) and not is_settings(name))


def is_settings(module: str) -> bool:
    """A stored run's settings are compared by their values."""
    return module.endswith(".settings")


@cache
def code_digest(algo: str) -> str:
    text = "\n".join(meaning(getsource(import_module(name))) for name in learning_modules(algo))
    return hashlib.sha256(text.encode()).hexdigest()[:16] + "\n"
