"""Dynamics models. Each predicts the standardised change of state, and termination."""

import copy
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.metrics import Progress
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW, minimise, polyak_update
from mrfil_ray.nets.settings import ModelSettings
from mrfil_ray.nets.soap import Soap

Model = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From observations and actions to next observations, and the logits of termination."""


class Predictor(nn.Module):
    """A perceptron beside a linear map, which carries on sensibly where there are no data."""

    def __init__(self, obs_size: int, action_size: int, settings: ModelSettings) -> None:
        super().__init__()
        self.obs_size, hidden = obs_size, settings.model_hidden
        inputs, outputs = obs_size + action_size, 2 * obs_size + 1
        self.net = MLP([inputs, *hidden, outputs], activation=F.silu)
        # At full rank, the map would grow with the square of the observation's size.
        rank = [] if outputs <= settings.max_matrix_size else [max(hidden)]
        self.linear = MLP([inputs, *rank, outputs], activation=lambda x: x)
        nn.init.zeros_(self.linear.layers[-1][0])

    def forward(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The change, the logit of termination, and the change's error before `error_scale`."""
        x = torch.cat([obs, action], 1)
        sizes = [self.obs_size, 1, self.obs_size]
        change, logit, error = (self.net(x) + self.linear(x)).split(sizes, 1)
        return change, logit.squeeze(1), error


def error_scale(error: Tensor) -> Tensor:
    return F.softplus(error) + 0.01


class DynamicsModel(nn.Module):
    """MRFIL's m0, made to have good gradients after few steps.

    One predictor is trained at a high rate, and an average of its weights is the one used.
    """

    def __init__(self, settings: ModelSettings, normaliser: Normaliser) -> None:
        super().__init__()
        self.settings, self.normaliser = settings, normaliser
        self.fitted = Predictor(normaliser.obs_size, normaliser.action_size, settings)
        self.average = copy.deepcopy(self.fitted).requires_grad_(False)
        self.average_params = list[Tensor](self.average.parameters())
        self.optimiser = self.make_optimiser()

    def make_optimiser(self) -> Soap:
        settings = self.settings
        rates = settings.model_lr, settings.model_weight_decay
        return Soap(self.fitted.parameters(), *rates, max_size=settings.max_matrix_size)

    def scaled(self, action: Tensor) -> Tensor:
        """Up against the state, since the action's effect is what the actor needs."""
        return action * (self.settings.model_action_gain / self.normaliser.action_spread)

    def change(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.average(obs, self.scaled(action))[0]

    def forward(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest next observation, and the logit of termination."""
        change, logit, _ = self.average(obs, self.scaled(action))
        return self.normaliser.next_obs(obs, change), logit

    def sample(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """With noise where the model errs, so that the actor cannot count on it there."""
        change, logit, error = self.average(obs, self.scaled(action))
        noise, scale = torch.randn_like(obs), error_scale(error.detach())
        change = torch.addcmul(change, noise, scale, value=self.settings.model_noise)
        return self.normaliser.next_obs(obs, change), logit

    def loss(self, batch: Batch) -> Tensor:
        """A Laplace likelihood, reweighted so that hard rows are not given up (as in beta-NLL)."""
        change, logit, error = self.fitted(batch.obs, self.scaled(batch.action))
        target, scale = self.normaliser.change(batch), error_scale(error)
        miss = F.smooth_l1_loss(change, target, beta=0.05, reduction="none")
        likelihood = ((miss / scale + scale.log()) * (10 * scale.detach()) ** 0.3).mean()
        return 0.1 * likelihood + 0.2 * F.binary_cross_entropy_with_logits(logit, batch.terminal)

    def fit(self, draw: Callable[[], Batch], updates: int, progress: Progress) -> Tensor:
        loss = minimise(self.loss, draw, self.make_optimiser(), updates, progress)
        self.average.load_state_dict(self.fitted.state_dict())
        return loss

    def update(self, batch: Batch) -> Tensor:
        loss = self.optimiser.step(self.loss(batch))
        polyak_update(self.average_params, self.optimiser.params, self.settings.model_averaging)
        return loss


class DynamicsEnsemble(nn.Module):
    """MobILE's models, whose disagreement shows where there are no data."""

    def __init__(
        self, normaliser: Normaliser, hidden: Sequence[int], members: int, lr: float
    ) -> None:
        super().__init__()
        self.normaliser, obs_size = normaliser, normaliser.obs_size
        sizes = [obs_size + normaliser.action_size, *hidden, obs_size + 1]
        self.net = MLP(sizes, members, activation=F.silu)
        self.optimiser = AdamW(self.net.parameters(), lr, weight_decay=1e-3)

    def outputs(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's change, and its logit of termination."""
        change, logit = self.net(obs, action).split([self.normaliser.obs_size, 1], -1)
        return change, logit.squeeze(-1)

    def forward(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each row follows a member picked at random, and ends if any member says so."""
        changes, logits = self.outputs(obs, action)
        rows = torch.arange(len(obs), device=obs.device)
        change = changes[torch.randint_like(rows, len(changes)), rows]
        return self.normaliser.next_obs(obs, change), logits.amax(0)

    @torch.no_grad()
    def disagreement(self, batch: Batch) -> Tensor:
        """The largest distance between any two members' predictions."""
        changes = self.outputs(batch.obs, batch.action)[0]
        return torch.stack([(changes - one).norm(dim=2).amax(0) for one in changes[1:]]).amax(0)

    def update(self, batch: Batch) -> Tensor:
        change, logit = self.outputs(batch.obs, batch.action)
        target = self.normaliser.change(batch).expand_as(change)
        ending = F.binary_cross_entropy_with_logits(logit, batch.terminal.expand_as(logit))
        return self.optimiser.step(F.smooth_l1_loss(change, target, beta=0.1) + 0.2 * ending)
