"""A sweep's YAML file, and the trials that it stands for."""

import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.agents.methods import METHODS, check_names, method
from mrfil_ray.errors import UserError
from mrfil_ray.runs.plan import EVAL_EVERY
from mrfil_ray.settings.base import Count, Settings
from mrfil_ray.settings.parsing import parse_yaml, suggest, validated

MAX_TRIALS, MAX_BYTES, MAX_VALUES = 10_000, 2**20, 200_000
Space = dict[Literal["uniform", "loguniform", "randint", "choice"], list[Any]]


class EarlyStopping(Settings):
    """`early_stopping`: ASHA, which selects on evaluations: success rate, then return."""

    grace_steps: PositiveInt = 5000
    """Steps before a trial may be stopped."""
    reduction_factor: Annotated[float, Field(gt=1)] = 2
    """At `grace_steps` times each power of this, only the best share 1 / this goes on."""


class SweepOptions(Settings):
    """A sweep file's own keys. Any other key is a run's setting, for all its trials."""

    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Lists of values to cross."""
    sample: dict[str, Annotated[Space, Field(min_length=1, max_length=1)]] = {}
    """Search spaces, as in `tau: {loguniform: [0.1, 10]}`: also uniform, randint, choice."""
    samples: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 10
    """How many points to draw from `sample`. Each is crossed with the grid."""
    per_algo: dict[str, dict[str, Any]] = {}
    """Settings for one method only, as in `gail: {steps: 1000000}`."""
    early_stopping: EarlyStopping | None = None
    """`{}` turns ASHA on with its defaults."""
    max_concurrent: PositiveInt | None = None
    """The most trials at once. Use 1 for a real robot, which is the default with `control_hz`."""
    trials_per_gpu: PositiveInt | None = None
    """Default: as many as keep every CPU busy, up to 8."""
    retries: Count = 3
    """How often a killed trial is started again."""
    wait_seconds: PositiveFloat = 600
    """How long to wait for machines that are missing."""
    include: list[str] = []
    """Files and folders that the environment needs on every machine, besides its Python code."""


@dataclass(frozen=True)
class TrialSpec:
    name: str
    given: dict[str, Any]


@dataclass(frozen=True)
class SweepFile:
    path: Path
    text: bytes
    options: SweepOptions
    trials: list[TrialSpec]
    paths: dict[str, str]
    """The files that it names: as written, and where they are."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text).hexdigest()


def read_sweep(path: Path, paths: Mapping[str, str] = {}) -> SweepFile:
    """`paths` says where files that it names are now, after a move to another machine."""
    if not path.is_file():
        raise UserError(f"There is no sweep file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of 1 MiB for a sweep file.")
    text, found = path.read_bytes(), dict(paths)
    content = parse_yaml(text, str(path))
    try:
        if not isinstance(content, dict) or not content:
            raise UserError("Expected `key: value` lines, as in tune_configs/smoke.yaml.")
        check_expansion(content)
        content = with_setting_names({str(k).replace("-", "_"): v for k, v in content.items()})
        if isinstance(content.get("grid"), dict):
            content["grid"] = with_setting_names(content["grid"])
        own = {k: v for k, v in content.items() if k in SweepOptions.model_fields}
        options = validated(SweepOptions, {k: v for k, v in own.items() if v is not None})
        trials = expand({k: v for k, v in content.items() if k not in own}, options)
        for trial, key in itertools.product(trials, ("demos", "expert")):
            if isinstance(name := trial.given.get(key), str):
                found[name] = trial.given[key] = found.get(name) or beside(name, path)
        for trial in trials:
            if isinstance(runs := trial.given.get("from_runs"), str | list):
                runs = [runs] if isinstance(runs, str) else runs
                trial.given["from_runs"] = [beside(str(run), path) for run in runs]
        if not options.max_concurrent and any(trial.given.get("control_hz") for trial in trials):
            options = options.model_copy(update={"max_concurrent": 1})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return SweepFile(path, text, options, trials, found)


def with_setting_names(content: dict[str, Any]) -> dict[str, Any]:
    """`from` is `from_runs`, as on the command line."""
    if {"from", "from_runs"} <= content.keys():
        raise UserError("'from' and 'from_runs' are one setting. Keep one.")
    return {"from_runs" if key == "from" else key: value for key, value in content.items()}


def check_expansion(content: Any) -> None:
    """YAML's aliases let a small file stand for a huge or endless one."""
    waiting = [content]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        waiting += (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        )
    raise UserError(f"It holds more than the limit of {MAX_VALUES:,} values.")


def beside(name: str, sweep: Path) -> str:
    """A relative path may start from the current folder or from the sweep file's."""
    places = {p.resolve() for p in (Path(name).expanduser(), sweep.parent / name) if p.exists()}
    if len(places) > 1:
        raise UserError(f"'{name}' could be {' or '.join(map(str, places))}. Give its full path.")
    return str(places.pop()) if places else name


def draws(options: SweepOptions) -> list[dict[str, Any]]:
    """The same points every time, so that a resumed sweep finds its trials again."""
    if not options.sample:
        return [{}]
    from ray import tune

    columns = {}
    for name, space in options.sample.items():
        ((kind, values),) = space.items()
        rng = np.random.default_rng(list(name.encode()))
        try:
            domain = tune.choice(values) if kind == "choice" else getattr(tune, kind)(*values)
            if kind != "choice" and not values[0] < values[1]:
                raise ValueError("the bounds must rise")
            drawn = [domain.sample(random_state=rng) for _ in range(options.samples)]
        except (TypeError, ValueError) as error:
            raise UserError(f"sample.{name} cannot be {kind} over {values}: {error}") from None
        columns[name] = [
            v if kind == "choice" else float(f"{v:.4g}") if kind != "randint" else int(v)
            for v in drawn
        ]
    return [dict(zip(columns, point, strict=True)) for point in zip(*columns.values(), strict=True)]


def expand(base: dict[str, Any], options: SweepOptions) -> list[TrialSpec]:
    """A setting goes to the methods that have it, and trials that then agree are one trial."""
    places = Counter([*base, *options.grid, *options.sample])
    if twice := [name for name, count in places.items() if count > 1]:
        raise UserError(f"'{twice[0]}' is both set and swept. Keep one.")
    points = draws(options)
    if (count := len(points) * math.prod(map(len, options.grid.values()))) > MAX_TRIALS:
        raise UserError(f"It makes {count:,} trials. The limit is {MAX_TRIALS:,}.")
    varied = [
        point | dict(zip(options.grid, values, strict=True))
        for point in points
        for values in itertools.product(*options.grid.values())
    ]
    chosen = [(base | point).get("algo", "mrfil") for point in varied]
    known = {name for algo in chosen for name in method(algo).settings.model_fields}
    for name in places.keys() - known:
        if not any(name in m.settings.model_fields for m in METHODS.values()):
            raise UserError(
                f"Unknown setting '{name}'. {suggest(name, [*known, *SweepOptions.model_fields])}"
            )
        check_names([name], chosen[0])
    for algo, settings in options.per_algo.items():
        check_names(settings, algo)

    trials: dict[str, TrialSpec] = {}
    for algo, point in zip(chosen, varied, strict=True):
        own = options.per_algo.get(algo, {})
        fields = METHODS[algo].settings.model_fields.keys() - ({"steps"} if algo == "bc" else set())
        point = {k: v for k, v in point.items() if k in fields and k not in own}
        given = {"algo": algo} | {k: v for k, v in base.items() if k in fields} | point | own
        if not (given.get("from_runs") and given.get("steps") == 0):  # That takes no step at all.
            given = {"eval_episodes": 10, "eval_every": EVAL_EVERY} | given
        trials.setdefault(repr(given), TrialSpec(trial_name(point), given))
    return list(trials.values())


def trial_name(point: dict[str, Any]) -> str:
    parts = [str(v) if k in ("algo", "task") else f"{k}={v}" for k, v in point.items()]
    name = ",".join(parts) or "trial"
    safe = re.sub(r"[^\w=,.+-]+", "_", name, flags=re.ASCII).lstrip(".-")[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
