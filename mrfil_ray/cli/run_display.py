"""The terminal during a run: what it will cost, a progress bar, and the closing summary."""

import shlex
import traceback
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from mrfil_ray.cli.terminal import chatter_to, result, warnings_to
from mrfil_ray.errors import RunError
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.health import recent_outcomes
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.run import Run
from mrfil_ray.runs.runner_process import RunnerProcess

PHASES = {
    "starting": "Starting",
    "cloning": "Behaviour cloning",
    "bc_target": "Behaviour cloning",
    "dynamics": "Fitting the dynamics model",
    "reward": "Fitting the reward's ensemble",
    "mbsr": "MBSR pre-training",
    "reuse": "Learning from reused steps",
    "online": "Learning online",
}


def announce(out: Console, plan: Plan) -> None:
    settings = plan.settings
    for finding in plan.findings:
        out.print(f"{finding.level.capitalize()}: {finding.text}")
    episodes, most = plan.evaluation_episodes(), plan.most_evaluation_steps()
    choosing = plan.most_choice_steps()
    parts = f" ({episodes} episodes to measure, {choosing:,} steps to choose)" if choosing else ""
    out.print(
        f"{settings.algo} on {settings.task or settings.env}, seed {settings.seed}: "
        f"{settings.steps:,} steps to learn and at most {most:,} to evaluate{parts}, "
        f"{settings.steps + most:,} in all."
    )


def timeliness(summary: dict[str, Any]) -> str:
    if summary["late_steps"] is None:
        return ""
    return (
        f"{summary['late_steps']:,} late ({summary['late_share']:.2%}), "
        f"idle {summary['idle_share']:.1%}"
    )


class Bar:
    """One bar per phase. Off a terminal, a line per phase and per tenth of the steps."""

    def __init__(self, out: Console, steps: int) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[done]}")
        self.progress = Progress(
            *columns,
            TimeRemainingColumn(),
            TextColumn("left  {task.fields[recent]}", markup=False),
            console=out,
            transient=True,
            refresh_per_second=4,
            disable=not out.is_terminal,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.out, self.steps, self.phase = out, steps, ""
        self.task = self.progress.add_task("", total=1, done="", recent="")
        self.printed, self.quiet_until, self.health = 0, 0, None

    def on_progress(self, phase: str, share: float) -> None:
        if phase not in PHASES:
            return self.progress.update(self.task, description="Evaluating")
        if phase != self.phase:
            self.phase = phase
            self.progress.reset(self.task, completed=share)  # type: ignore[arg-type]
            if not self.out.is_terminal:
                self.out.print(PHASES[phase])
        done = (
            f"{round(share * self.steps):,}/{self.steps:,}" if phase == "online" else f"{share:.0%}"
        )
        self.progress.update(self.task, completed=share, description=PHASES[phase], done=done)

    def on_result(self, row: dict[str, Any], run: Run) -> None:
        steps, parts = row["env_steps"], [recent_outcomes(run.history)]
        if run.history.interventions:
            parts.append(f"{row['learners'].get('intervention_share', 0):.0%} under intervention")
        if run.settings.control_hz:
            parts.append(timeliness(run.summary))
        recent = "; ".join(filter(None, parts))
        self.progress.update(self.task, recent=recent)
        if recent and not self.out.is_terminal and steps - self.printed >= self.steps / 10:
            self.printed = steps
            self.out.print(f"{steps:>9,} steps  {recent}")
        if "evaluation" in row:
            interval = row["success_low"], row["success_high"]
            now = result(row["score"], row["eval_return"], row["success_rate"], interval)
            self.out.print(f"{steps:>9,} steps  evaluation: {now}  falls {row['falls']}")
        # A run on the edge would otherwise be warned of, and cleared, at every iteration.
        if row["health"] != self.health and steps >= self.quiet_until:
            detail = run.summary["health_detail"]
            self.out.print(
                f"Warning: {detail}" if detail else f"The run is no longer {self.health}."
            )
            self.health, self.quiet_until = row["health"], steps + self.steps // 5


def conclude(out: Console, folder: RunFolder, plan: Plan, summary: dict[str, Any]) -> None:
    def figures(prefix: str, name_of_return: str = "") -> str:
        names = ("score", "return", "success_rate", "success_interval")
        score, mean, *successes = (summary.get(prefix + name) for name in names)
        return result(score, summary.get(name_of_return, mean), *successes)

    chosen, last = summary["chosen"], summary["env_steps"]
    which = {"bc": "the clone", last: "the last policy"}.get(chosen, f"the policy of step {chosen}")
    lines = {"Policy": f"{folder.path / 'policy.onnx'} is {which}"} if chosen is not None else {}
    if evidence := summary["choice"].get("evidence"):
        lines["Why"] = f"\n{'':16}".join(evidence)
    lines["Result"] = figures("chosen_")
    if chosen != last and (last or summary["reused_steps"]):
        lines["Last policy"] = figures("", "final_return")
    if (folder.path / "bc.onnx").exists():
        lines["BC alone"] = figures("bc_")
    if summary["demos_return"] is not None:
        lines["Demonstrations"] = result(None, summary["demos_return"])
    lost = f", {summary['lost_steps']:,} lost" if summary["lost_steps"] else ""
    lines["Steps"] = (
        f"{summary['env_steps']:,} to learn, {summary['eval_steps']:,} to evaluate{lost}"
    )
    if summary["reused_steps"]:
        lines["Reused steps"] = f"{summary['reused_steps']:,}"
    if timely := timeliness(summary):
        lines["Clock"] = f"{timely}, first step after {summary['first_step_s']:.1f} s"
    if summary["steps_to_expert"] is not None:
        lines["Expert level"] = f"from {summary['steps_to_expert']:,} steps"
    if count := summary["intervention_steps"]:
        lines["Interventions"] = f"{count:,} steps ({summary['intervention_share']:.1%})"
    if "expert_labels" in summary:
        lines["Expert labels"] = f"{summary['expert_labels']:,}"
    if gap := summary.get("corollary"):
        lines["Gap after MBSR"] = (
            f"{gap['gap']:.1f} in m0; the paper's bound is {gap['bound']:,.0f}"
        )
    lines |= {"Falls": summary["falls"], "Time": f"{summary['wall_s']:.0f} s"}
    if rate := plan.settings.until_success:
        shown = "was shown, so the run stopped" if summary["goal_reached"] else "was not shown"
        lines["Goal"] = f"A success rate of {rate:g} {shown}."
    if summary["health_detail"]:
        lines["Warning"] = summary["health_detail"]
    out.print()
    for name, text in lines.items():
        out.print(f"{name:<16}{text}")
    if summary["status"] != "finished":
        out.print(f"\nStopped. To go on: {resume_command(folder)}")


def resume_command(folder: RunFolder) -> str:
    return shlex.join(["mrfil", "train", "--out", str(folder.path), "--resume"])


def watch_run(folder: RunFolder, plan: Plan, runner: RunnerProcess) -> dict[str, Any]:
    log = runner.output = folder.path / "ray.log"
    with chatter_to(log) as out, warnings_to(out):
        announce(out, plan)
        bar = Bar(out, plan.settings.steps)
        with bar.progress:
            bar.on_progress("starting", 0)
            import ray

            from mrfil_ray.experiments.train import train

            try:
                summary = train(folder, runner, bar.on_progress, bar.on_result)
            except (RunError, OSError) as error:
                traceback.print_exc()
                raise RunError(
                    f"{error}\nThe steps taken and the last good checkpoint are kept (details in "
                    f"{log}). To go on: {resume_command(folder)}"
                ) from None
            finally:
                ray.shutdown()
        conclude(out, folder, plan, summary)
    return summary
