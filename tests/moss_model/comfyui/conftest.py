import pytest
import torch

from comfyui_moss_press.moss_model.comfyui import compat, kernels
from comfyui_moss_press.moss_model.comfyui.loading import load_release
from support.checkpoints import write_release
from support.llm import qwen_weights, run_expander, small_model  # noqa: F401
from support.workflows import RELEASE


@pytest.fixture(scope="session")
def release(server):
    """The oracles' weights as a released directory in the server's models/diffusers."""
    return write_release(server.base / "models" / "diffusers" / RELEASE)


@pytest.fixture(scope="session")
def server_with_release(server, release):
    return server


@pytest.fixture(scope="session")
def loaded(release):
    """MODEL, CLIP and VAE in this process."""
    return load_release(release)


@pytest.fixture(autouse=True)
def exact_arithmetic(monkeypatch):
    """fp32 whatever this CPU has, so that files of every type can be held to the oracle's tolerance."""
    monkeypatch.setattr("comfyui_moss_press.moss_model.comfyui.weights.cpu_has_bf16", lambda: False)
    with torch.no_grad():
        yield


@pytest.fixture(params=["plain", "fused"])
def kernel_form(request, monkeypatch):
    """Runs a test through both forms of the DiT's operations. comfy-kitchen's kernels have eager forms for a CPU."""
    if request.param == "fused" and not compat.HAS_FUSED_KERNELS:
        pytest.skip("this ComfyUI has no fused kernels for MOSS-Image")
    monkeypatch.setattr(kernels, "has_fused_backend", lambda _: request.param == "fused")
