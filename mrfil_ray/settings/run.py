"""The settings that every method has. A setting's docstring is its line in the reference."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from mrfil_ray.settings.base import Amount, Count, Layers, Settings, Share
from mrfil_ray.settings.features import FeatureSettings


def absolute(folders: Any) -> Any:
    """One path or several, as a list that means the same in any working directory."""
    if isinstance(folders, str | Path):
        folders = [folders]
    if not isinstance(folders, list | tuple):
        return folders
    return [
        str(Path(f).expanduser().resolve()) if isinstance(f, str | Path) else f for f in folders
    ]


Names = Annotated[
    list[str],
    BeforeValidator(lambda names: names.split(",") if isinstance(names, str) else names),
]
Folders = Annotated[list[str], BeforeValidator(absolute)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
Role = Literal[
    "observations",
    "actions",
    "next_observations",
    "rewards",
    "episode",
    "step",
    "time",
    "done",
    "terminals",
    "timeouts",
    "success",
    "failure",
]


class DemoOptions(Settings):
    """How demonstrations are read."""

    demo_episodes: PositiveInt | None = None
    """Keep only the first N episodes."""
    keep_one_in: PositiveInt = 1
    """Keep one transition in K."""
    columns: dict[Role, Names] = {}
    """Which columns or keys hold what, as in `{observations: [x, y], actions: [force]}`."""
    mask: str | None = None
    """Read only the episodes that an HDF5 file lists under `mask/NAME`, as robomimic's do."""
    keep_failures: bool = False
    """Learn from episodes that are marked as failed too."""
    episode_length: PositiveInt | None = None
    """Where episodes were cut, for files that don't say. Default: the environment's time limit."""
    action_units: Literal["auto", "env", "normalised"] = "auto"
    """Stored in the environment's units, or in [-1, 1]. `auto` stops when in doubt."""
    keep_pauses: bool = False
    """Learn from idle steps at the start of episodes too."""
    trust_demos: bool = False
    """Train even though the demonstrations seem not to come from this environment."""


class RunSettings(FeatureSettings, DemoOptions):
    """What to train on, for how long, and how to measure it."""

    algo: str = "mrfil"
    """The method."""
    task: str | None = None
    """A bundled task: an environment, demonstrations and reference returns."""
    env: str | None = None
    """What `gymnasium.make` takes, `module:Id` included."""
    env_args: dict[str, Any] = {}
    """Keyword arguments for the environment."""
    demos: str | None = None
    """A file, a folder of files, or a local Minari dataset id."""
    encoder: str = "keypoints"
    """For cameras: `keypoints`, or a pretrained model's folder or name on the Hugging Face Hub."""
    steps: Count = 25_000
    """Environment steps to learn from, exactly. `bc` takes none."""
    from_runs: Folders = []
    """Earlier runs whose steps are reused. The policy goes on from the latest one's."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the networks, the exploration and the environment."""
    eval_episodes: Count | None = None
    """Episodes per evaluation. Default: 3; 10 for a task or a sweep; 0 to only reuse steps."""
    eval_every: Count | None = None
    """Steps between evaluations, 0 for only at the end. Default: 2,500 for a task or a sweep."""
    choice_steps: Count | None = None
    """The most evaluation steps spent on choosing the policy. Default: about as many as `steps`."""
    until_success: Share | None = None
    """Stop as soon as the evidence shows a success rate of at least this."""
    expert_return: float | None = None
    """The return that scores 1."""
    random_return: float | None = None
    """The return that scores 0."""
    termination: Literal["auto", "failure", "success"] = "auto"
    """What a termination means where `info` tells no outcome. `auto` asks the demonstrations."""
    max_episode_steps: PositiveInt | None = None
    """A time limit. Default: the environment's, else twice the longest demonstration, or 1,000."""
    state_noise: Amount = 0.0
    """Standard deviation of Gaussian noise on every observation."""
    state_noise_scale: Literal["relative", "absolute"] = "relative"
    """`relative` measures the noise in each column's spread in noise-free demonstrations."""
    control_hz: PositiveFloat | None = None
    """Act at this rate, in a process apart, and learn meanwhile. Default: take turns."""
    step_timeout: Seconds = 10.0
    """With `control_hz`, the seconds after which a step counts as a hang."""
    reset_timeout: Seconds = 600.0
    """The same for a reset."""
    restarts: Count = 2
    """With `control_hz`, how often in a row the environment is opened again after a fault."""
    learn_between_episodes: bool = False
    """Never pause in mid-episode: learn, evaluate and save between episodes only."""
    round_steps: PositiveInt = 50
    """Steps taken between rounds of learning."""
    report_every: PositiveInt = 250
    """Steps per iteration, which is one row of progress.csv."""
    checkpoint_seconds: Amount = 60.0
    """Time between checkpoints."""
    hidden: Layers = [128, 128]
    """Layer sizes of the actor and the critics."""
    max_log_std: float = 0.0
    """Upper limit of the policy's log standard deviation."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the learner runs. `auto` takes a GPU if there is one."""
    graphs: bool = True
    """Replay recorded updates, as CUDA graphs on a GPU. Default: unless `reward` is your own."""
    threads: PositiveInt = 1
    """Torch threads. More than one rarely helps networks of this size."""
    bfloat16: bool = True
    """Round the inputs of matrix products to bfloat16, on CPUs where that is faster."""
