"""Trains a VAE of the architecture that ComfyUI loads as taef2.

The encoder has fixed weights that compute `encode_latent`. The decoder learns to restore sharp edges, using the first
CHANNELS of its 64 channels; the rest are zeros, which compress well.
"""

from pathlib import Path
from random import Random

import torch
from comfy.taesd.taesd import TAESD, Decoder
from torch import Tensor, nn

from comfyui_moss_press.moss_model.config import LATENT_CHANNELS

from .fit import fit_model
from .latent import compute_color_projection, convert_to_tensor, encode_cells
from .scenes import generate_scene, render_scene

CHANNELS = 16
CROP_SIZE = 64


def create_narrow_decoder() -> nn.Module:
    torch.manual_seed(0)
    decoder = Decoder(latent_channels=32)
    for name, module in decoder.named_modules():
        if isinstance(module, nn.Conv2d):
            outputs, inputs = (CHANNELS if size == 64 else size for size in module.weight.shape[:2])
            module.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3) * 0.3 / (9 * inputs) ** 0.5)
            if module.bias is not None:
                module.bias = nn.Parameter(torch.zeros(outputs))
            if name.isdigit() and inputs == outputs:  # after an upsampling: start as the identity
                module.weight.data[:, :, 1, 1] += torch.eye(CHANNELS)
    return decoder


def create_vae_weights(decoder: nn.Module) -> dict[str, Tensor]:
    vae = TAESD(latent_channels=LATENT_CHANNELS).requires_grad_(False)
    for name, weight in vae.named_parameters():
        weight.fill_(name == "vae_scale")
    first, *halving, last = (layer for layer in vae.taesd_encoder if isinstance(layer, nn.Conv2d))
    first.weight[:3, :, 1, 1] = torch.eye(3)
    for layer in halving:
        layer.weight[:3, :3, 1:, 1:] = torch.eye(3)[..., None, None] / 4
    assert last.bias is not None
    last.weight[:, :3, 1, 1], last.bias[:] = compute_color_projection()
    for name, trained in decoder.state_dict().items():
        vae.taesd_decoder.get_parameter(name)[tuple(map(slice, trained.shape))] = trained
    return vae.state_dict()


def train_model(steps: int, state_file: Path) -> tuple[dict[str, Tensor], list[float]]:
    decoder = create_narrow_decoder()

    def compute_loss(step: int, rng: Random) -> Tensor:
        crops = []
        for _ in range(8):
            image = render_scene(generate_scene(rng, 12), rng)
            left, top = (8 * rng.randint(0, (side - CROP_SIZE) // 8) for side in image.size)
            crops.append(image.crop((left, top, left + CROP_SIZE, top + CROP_SIZE)))
        latents = torch.cat([encode_cells(crop) for crop in crops])
        latents += 0.25 * torch.rand(len(crops), 1, 1, 1) * torch.randn_like(latents)  # sampled latents are not exact
        errors = decoder(latents) - torch.cat([convert_to_tensor(crop) for crop in crops])
        return errors.abs().mean() + errors.square().mean()

    losses = fit_model(decoder, compute_loss, steps, 2e-3, state_file)
    return create_vae_weights(decoder), losses
