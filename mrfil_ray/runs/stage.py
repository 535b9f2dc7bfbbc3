"""Running a policy outside training: on which environment, and against which reference."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mrfil_ray.envs import EnvRecipe
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import load_policy
from mrfil_ray.policies.rollout import Reference, evaluation_seeds, rollout
from mrfil_ray.policies.video import filming
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.outcomes import EpisodeResult, Figures, finite_or_none
from mrfil_ray.tasks import with_task


@dataclass(frozen=True)
class Stage:
    recipe: EnvRecipe
    reference: Reference


def stage_for(policy: str, given: dict[str, Any]) -> Stage:
    """The task or environment given, else the run's own. A changed environment has no score."""
    path = Path(policy)
    run = next(
        (f for f in (RunFolder(path), RunFolder(path.parent)) if f.exists and path.exists()), None
    )
    plan = run.plan() if run else None
    if plan and "task" not in given and given.get("env", plan.recipe.id) == plan.recipe.id:
        if plan.recipe.id.endswith(" from Python>"):
            raise UserError("That run's environment was given from Python. Give --env.")
        args = plan.recipe.args | given.get("env_args", {})
        reference = plan.reference if args == plan.recipe.args else Reference(None, None)
        return Stage(replace(plan.recipe, args=args), reference)
    given = with_task(given)
    if "env" not in given:
        if not path.exists() and ":" not in policy:
            raise UserError(f"There is no run and no policy at '{policy}'.")
        raise UserError(
            f"'{policy}' does not say which environment it is for. Give --env or --task."
        )
    reference = Reference(given.get("expert_return"), given.get("random_return"))
    recipe = EnvRecipe(given["env"], given.get("env_args", {}))
    if plan:
        recipe = replace(recipe, expected=plan.env_spec, control_hz=plan.recipe.control_hz)
    return Stage(recipe, reference)


def measure(policy: str, stage: Stage, episodes: int, video: Path | None = None) -> dict[str, Any]:
    with filming(stage.recipe, video) as (env, after_step):
        act = load_policy(policy, env)
        seeds = evaluation_seeds(episodes)
        results, helped = [], 0
        for seed in seeds:
            results.append(EpisodeResult.of(played := rollout(env, act, seed, after_step)))
            helped += played.first_intervention is not None
    figures = Figures.of(results)
    return {
        "mean_return": figures.mean_return,
        "returns": [finite_or_none(result.total_reward) for result in results],
        "score": stage.reference.score(figures.mean_return),
        "success_rate": figures.success_rate,
        "success_interval": figures.success_interval,
        "intervention_episodes": helped,
    }
