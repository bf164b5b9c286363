"""A resumable training loop with the published optimizer: Muon with AdamW, warm-up, clipping and EMA."""

import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from comfyui_moss_press.moss_model.comfyui.weights import cpu_has_bf16

WEIGHT_DECAY = 0.01
SAVE_INTERVAL = 100
HAS_FAST_BF16 = cpu_has_bf16()

LossFunction = Callable[[int, Random], Tensor]  # (step, rng) -> loss


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon always works in bf16; this one does only on CPUs with native bf16."""

    def __init__(self, matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.05)
            update = orthogonalize_matrix(matrix.grad.lerp(momentum, 0.95))
            matrix.mul_(1 - group["lr"] * WEIGHT_DECAY)
            matrix.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)  # the RMS of an AdamW update


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if HAS_FAST_BF16 else torch.float32)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def fit_model(
    model: nn.Module, compute_loss: LossFunction, step_count: int, learning_rate: float, state_file: Path
) -> list[float]:
    """Train `model`, load the averaged weights into it, and return the loss of each step.

    Each step is seeded by its index, so resuming from `state_file` gives the same weights as training without a stop.
    """
    matrices = [p for name, p in model.named_parameters() if p.ndim == 2 and ("layers." in name or "blocks." in name)]
    other_parameters = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(other_parameters, learning_rate, (0.9, 0.95), weight_decay=WEIGHT_DECAY)
    ]
    optimizers += [Muon(matrices, learning_rate)] if matrices else []
    average = AveragedModel(model, avg_fn=lambda mean, new, count: mean.lerp(new, max(0.005, 10 / (10 + int(count)))))
    components: list[nn.Module | torch.optim.Optimizer] = [model, average, *optimizers]

    losses: list[float] = []
    if state_file.exists():
        losses, states = torch.load(state_file, weights_only=True)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)

    started = time.monotonic()
    for step in range(len(losses), step_count):
        rng = Random(f"{state_file.stem} {step}")
        torch.manual_seed(rng.getrandbits(32))
        model.zero_grad()
        loss = compute_loss(step, rng)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        warm_up, cool_down = (step + 1) / min(100, step_count / 4), 2 * (step_count - step) / step_count
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate * min(warm_up, 1, cool_down)
            optimizer.step()
        average.update_parameters(model)
        losses.append(loss.item())
        if len(losses) % SAVE_INTERVAL == 0 or len(losses) == step_count:
            torch.save((losses, [component.state_dict() for component in components]), state_file.with_suffix(".part"))
            state_file.with_suffix(".part").replace(state_file)
            recent_loss, minutes = torch.tensor(losses[-SAVE_INTERVAL:]).mean(), (time.monotonic() - started) / 60
            print(
                f"{state_file.stem}: step {step + 1} of {step_count}, loss {recent_loss:.4f}, {minutes:.1f} min",
                flush=True,
            )

    model.load_state_dict(average.module.state_dict())
    return losses
