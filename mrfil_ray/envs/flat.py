"""A user's environment behind flat float32 observations and actions."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from mrfil_ray.envs.actions import ActionRow
from mrfil_ray.envs.calls import guarded
from mrfil_ray.envs.cameras import NO_FRAMES, Encoder, Shots
from mrfil_ray.envs.clock import Clock
from mrfil_ray.envs.observations import ObservationRow
from mrfil_ray.envs.spec import spec_of
from mrfil_ray.errors import RunError

DEFAULT_TIME_LIMIT = 1000


def outcome(so_far: bool | None, info: Mapping[str, Any], terminated: bool) -> bool | None:
    """An episode's outcome after one more step. A termination without success is a failure.

    Each key is read as its users do: `is_success` must hold at the end (Stable-Baselines3), and
    `success` at any step (Meta-World).
    """
    for key in ("is_success", "success"):
        if (value := info.get(key)) is not None:
            now = np.asarray(value, float).item() >= 0.5
            return now or (key == "success" and bool(so_far) and not terminated)
    return False if terminated and so_far is not None else so_far


class FlatEnv(gym.Wrapper[np.ndarray, np.ndarray, Any, Any]):
    """Flattens, encodes frames, adds noise, keeps a rate and a time limit, and stops at a NaN."""

    frames: Shots = NO_FRAMES
    """Those of the newest observation."""
    success: bool | None = None
    """The present episode's outcome, if the environment has told one."""
    intervention: np.ndarray | None = None
    """The action that the last step applied in place of the one it was given, if it did."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        limit: int | None,
        noise: list[float] | None,
        control_hz: float | None = None,
        encoder: bytes | None = None,
    ) -> None:
        super().__init__(env)
        self.clock = Clock(control_hz)
        self.acted, self.seen = ActionRow(env.action_space), ObservationRow(env.observation_space)
        self.encoder = Encoder(encoder) if encoder else None
        own = spec_of(env, self.seen, self.acted)
        self.env_spec = own = replace(own, encoded=self.encoder.size) if self.encoder else own
        self.observation_space, self.action_space = own.flat_spaces()
        self.limit = limit or own.time_limit or DEFAULT_TIME_LIMIT
        self.guessed_limit, self.warned = not (limit or own.time_limit), set[str]()
        self.noise = None if noise is None else np.array(noise, np.float32)
        self.rng, self.elapsed, self.closed = np.random.default_rng(), 0, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])
        self.elapsed, self.success = 0, None
        with self.clock.resetting():
            result = guarded("environment", "reset", self.env.reset, seed=seed, options=options)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise RunError("The environment's reset must return (observation, info).")
        observation, info = result
        return self.observe(observation), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not np.isfinite(action).all():
            raise RunError("The policy gave an action that is NaN or infinite. It was not taken.")
        own = self.acted.action(action)
        with self.clock.stepping():
            result = guarded("environment", "step", self.env.step, own)
        self.elapsed += 1
        try:
            observation, reward, terminated, truncated, info = result
            terminated, truncated = bool(terminated), bool(truncated)
            self.success = outcome(self.success, info or {}, terminated)
            applied = (info or {}).get("intervene_action")
        except (TypeError, ValueError, AttributeError) as error:
            raise RunError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                f"info), with one truth value in each flag and in info's outcome: {error}"
            ) from None
        self.intervention = None if applied is None else self.flat_action(applied)
        if self.elapsed >= self.limit and not (terminated or truncated):
            truncated = True
            if self.guessed_limit:
                self.warn_once(
                    f"The environment has no time limit, so episodes are cut at {self.limit:,} "
                    "steps. For another, give --env-arg max_episode_steps=N."
                )
        return self.observe(observation), self.number(reward), terminated, truncated, info

    def flat_action(self, applied: Any) -> np.ndarray:
        low, high = self.env_spec.low, self.env_spec.high
        with suppress(TypeError, ValueError, LookupError):
            action = self.acted.row(applied).reshape(low.shape)
            if np.isfinite(action).all():
                return action.clip(low, high)
        raise RunError(
            f"The environment's info has intervene_action={applied!r}. It must be the action that "
            f"was applied, as {len(low)} finite numbers, and absent or None at other steps."
        )

    def number(self, reward: Any) -> float:
        """Imitation needs no reward, so one that is no number stops nothing."""
        try:
            return 0.0 if reward is None else np.asarray(reward, float).item()
        except TypeError, ValueError:
            self.warn_once(
                "The environment's reward is not a single number, so no return is reported. To "
                "have one, combine its parts in a wrapper such as TransformReward."
            )
            return np.nan

    def warn_once(self, text: str) -> None:
        if text not in self.warned:
            self.warned.add(text)
            logging.getLogger(__name__).warning(text)

    def observe(self, observation: Any) -> np.ndarray:
        try:
            flat, self.frames = self.seen.split(observation)
        except (TypeError, ValueError, KeyError, IndexError) as error:
            raise RunError(
                "The environment gave an observation that does not fit its observation_space "
                f"({type(error).__name__}: {error})."
            ) from None
        if len(flat) != self.env_spec.columns:
            raise RunError(
                f"The environment gave {len(flat)} numbers, but its observation_space "
                f"declares {self.env_spec.columns}."
            )
        if not np.isfinite(flat).all():
            raise RunError(
                f"The environment gave a NaN or infinite observation at step {self.elapsed} "
                f"of an episode, in column {np.argmin(np.isfinite(flat))}."
            )
        if self.encoder:
            flat = np.concatenate([flat, self.encoder(self.frames)])
        if self.noise is not None:
            flat += self.noise * self.rng.standard_normal(len(flat), np.float32)
        return flat

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            guarded("environment", "close", super().close)
