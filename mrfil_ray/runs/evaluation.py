"""A run's evaluations: when they are due, and counting their steps apart."""

from collections.abc import Callable

import numpy as np

from mrfil_ray import files
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.policies.rollout import returns
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.state import EVALUATION_TALLY, RunState, finite_or_none


class Evaluator:
    def __init__(self, folder: RunFolder, plan: Plan, after_step: Callable[[], None]) -> None:
        self.folder, self.plan, self.after_step = folder, plan, after_step
        self.marks, self.clone = plan.evaluations(), folder.path / "bc.onnx"

    def due(self, state: RunState) -> bool:
        return any(state.evaluated_at < mark <= state.env_steps for mark in self.marks)

    def keep_clone(self, policy: bytes) -> None:
        """BC's policy is evaluated along with the first other one."""
        files.write(self.clone, policy)

    def evaluate(self, policy: bytes, state: RunState, counts: bool) -> list[float]:
        values = self.returns(policy)
        mean = finite_or_none(float(np.mean(values)))
        if not state.curve and self.clone.exists():
            clone = self.clone.read_bytes()
            same = clone == policy
            state.bc_return = mean if same else finite_or_none(float(np.mean(self.returns(clone))))
        if counts and state.evaluated_at < state.env_steps:
            state.curve.append([state.env_steps, mean])
        return values

    def returns(self, policy: bytes) -> list[float]:
        self.folder.transitions.mkdir(exist_ok=True)
        path = self.folder.transitions / EVALUATION_TALLY
        with self.plan.recipe.make() as env, path.open("ab", buffering=0) as tally:

            def after_step() -> None:
                tally.write(b".")
                self.after_step()

            return returns(
                env, OnnxPolicy(policy), self.plan.settings.eval_episodes or 1, after_step
            )
