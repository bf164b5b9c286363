"""The DiT as a ComfyUI MODEL."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import comfy.conds
import comfy.latent_formats
import comfy.model_base
import comfy.model_management as management
import comfy.model_patcher
import comfy.ops
import comfy.supported_models_base
import comfy.utils
import torch
from comfy.patcher_extension import CallbacksMP, WrappersMP
from torch import Tensor

from ..checkpoint import extract_dit_weights, is_attention_hint
from ..config import LATENT_CHANNELS, PIXELS_PER_TOKEN, DiTConfig
from ..references import create_reference_tokens
from . import compat
from .conditioning import CANVAS_KEY
from .dit import ComfyDiT, ReferenceInputs, SamplingCache
from .kernels import Options, select_kernels
from .references import References, add_sampling_wrapper, read_references
from .stock_lora import check_lora_hooks, complete_stock_lora
from .weights import COMPUTE_TYPES, quantize_blocks, read_model, select_dit_dtypes

CACHE_KEY = "moss_press_sampling_cache"


class MossImageConfig(comfy.supported_models_base.BASE):
    unet_extra_config: ClassVar[dict[str, Any]] = {}
    sampling_settings: ClassVar[dict[str, float]] = {"shift": 5.0, "multiplier": 1.0}
    latent_format = comfy.latent_formats.Flux2
    supported_inference_dtypes: ClassVar[list[torch.dtype]] = COMPUTE_TYPES


class MossImage(comfy.model_base.BaseModel):
    def __init__(self, config: MossImageConfig) -> None:
        super().__init__(config, comfy.model_base.ModelType.FLOW, unet_model=ComfyDiT)
        self.sizes: DiTConfig = config.unet_config["sizes"]

    def extra_conds(self, **kwargs: Any) -> dict[str, Any]:
        text = kwargs["cross_attn"]
        if text.shape[-1] != self.sizes.text_width:
            raise ValueError(
                f"The conditioning has {text.shape[-1]} channels and this model takes {self.sizes.text_width}. "
                "Encode the prompt with the text encoder that belongs to the model."
            )
        check_latent(kwargs["noise"], kwargs.get(CANVAS_KEY))
        batch_size, device, dtype = len(kwargs["noise"]), kwargs["device"], self.get_dtype_inference()

        def create_cond(tensor: Tensor) -> compat.TextCond:
            """In the form in which the DiT receives it, so that no pass makes a copy, which the cache would miss."""
            tensor = tensor.to(device, dtype, copy=True)  # TrainLoraNode cannot use the encoder's inference tensor
            return compat.TextCond(comfy.utils.repeat_to_batch_size(tensor, batch_size))

        # CONDCrossAttn would repeat the shorter prompt to batch the two, which changes the image.
        conds: dict[str, Any] = {"c_crossattn": create_cond(text)}
        if (bias := kwargs.get("context_attention_bias")) is not None:
            conds["context_attention_bias"] = create_cond(bias)
        if references := read_references(kwargs, batch_size):
            conds["references"] = comfy.conds.CONDConstant(references)
        return conds

    def extra_conds_shapes(self, **kwargs: Any) -> dict[str, Any]:
        shapes = {"c_crossattn": list(kwargs["cross_attn"].shape)}
        if references := read_references(kwargs):
            shapes["isolated" if references.method.isolated else "appended"] = [1, references.token_count]
        return shapes

    def process_timestep(self, timestep: Tensor, **_: Any) -> Tensor:
        """Back to sigma: ModelSampling nodes multiply it by 1 or by 1000."""
        return timestep / self.model_sampling.timestep(torch.ones_like(timestep))

    def _apply_model(
        self,
        x: Tensor,
        t: Tensor,
        c_concat: Tensor | None,
        c_crossattn: Tensor,
        control: Any,
        transformer_options: dict[str, Any],
        **kwargs: Any,
    ) -> Tensor:
        # TorchCompileModel does not watch transformer_options for changes, so a skipped block would be compiled in
        # for both passes or for neither. An argument of their own is watched.
        patches = transformer_options.get("patches_replace", {}).get("dit", {})
        kwargs["block_patches"] = {key[1]: patch for key, patch in patches.items() if key[0] == "single_block"}
        weights_change = torch.is_grad_enabled() or self.current_patcher.hook_patches  # training, or scheduled LoRAs
        cache = kwargs["cache"] = None if weights_change else transformer_options.get(CACHE_KEY)
        if references := kwargs.setdefault("references", None):
            prepare = partial(self._prepare_references, references, x.device, transformer_options)
            kwargs["references"] = cache.get_or_compute((references, x.device), (), prepare) if cache else prepare()
        return super()._apply_model(x, t, c_concat, c_crossattn, control, transformer_options, **kwargs)

    def _prepare_references(self, references: References, device: torch.device, options: Options) -> ReferenceInputs:
        tokens = create_reference_tokens(
            [latent.to(device, self.get_dtype_inference()) for latent in references.latents]
        )
        kernels = select_kernels(tokens.values)(options | {"prefetch_dynamic_vbars": self.current_patcher.is_dynamic()})
        keys = self.diffusion_model.compute_reference_keys(tokens, kernels) if references.method.isolated else ()
        shapes = [(latent.shape[2], latent.shape[3]) for latent in references.latents]
        return ReferenceInputs(references.method, tokens, shapes, keys)

    def memory_required(self, input_shape: list[int], cond_shapes: dict[str, Any] | None = None) -> int:
        text, appended, isolated = (
            max((shape[1] for shape in (cond_shapes or {}).get(name, ())), default=0)
            for name in ("c_crossattn", "appended", "isolated")
        )
        sizes, dtype = self.sizes, self.get_dtype_inference()
        tokens = input_shape[0] * (input_shape[-2] * input_shape[-1] + text + appended)
        extra_rows = 2 * sizes.depth * isolated + 6 * tokens * bool(
            appended
        )  # keys and values; modulation for each token
        return (
            estimate_activation_bytes(sizes, max(tokens, isolated), dtype) + extra_rows * sizes.width * dtype.itemsize
        )


def sample_with_cache(executor: Any, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], *args: Any) -> Tensor:
    """A SAMPLER_SAMPLE wrapper, which frees the cache when sampling ends or fails."""
    cache = extra_args["model_options"]["transformer_options"][CACHE_KEY] = SamplingCache()
    try:
        return executor(guider, sigmas, extra_args, *args)
    finally:
        cache.entries.clear()


def estimate_activation_bytes(sizes: DiTConfig, tokens: int, dtype: torch.dtype) -> int:
    """The peak is in the FFN: the stream a few times over, up and gate, and the steps of their product."""
    return tokens * (8 * sizes.width + 6 * sizes.ffn_width) * dtype.itemsize


def check_latent(latent: Tensor, canvas: tuple[int, int] | None) -> None:
    if latent.ndim != 4 or latent.shape[1] != LATENT_CHANNELS:
        raise ValueError(
            f"The latent has shape {list(latent.shape)}; MOSS-Image takes {LATENT_CHANNELS} channels. "
            "Encode the image with this model's VAE."
        )
    width, height = latent.shape[3] * PIXELS_PER_TOKEN, latent.shape[2] * PIXELS_PER_TOKEN
    if canvas is not None and tuple(canvas) != (width, height):
        raise ValueError(
            f"The layout was made for {canvas[0]} x {canvas[1]} and the latent is {width} x {height}. "
            "Use MossPressLayout's own latent, or give it the latent's width and height."
        )


def load_model(path: Path, int8: bool = False, disable_dynamic: bool = False) -> comfy.model_patcher.ModelPatcher:
    sizes, weights = extract_dit_weights(read_model(path), path)
    load_device, offload_device = management.get_torch_device(), management.unet_offload_device()

    if int8:
        weights = quantize_blocks(weights, load_device)
        sizes = replace(sizes, fused_qkv="layers.0.proj.qkv.weight" in weights)
    if not compat.HAS_ATTENTION_HINTS:
        weights = {key: value for key, value in weights.items() if not is_attention_hint(key)}
    config = MossImageConfig({"sizes": sizes})
    config.quant_config = comfy.utils.detect_layer_quantization(weights, "")
    file_dtype = None if config.quant_config else comfy.utils.weight_dtype(weights)
    stored, compute = select_dit_dtypes(load_device, file_dtype, comfy.utils.calculate_parameters(weights))
    config.set_inference_dtype(stored, compute)
    if not config.quant_config and stored.itemsize > 1:  # ComfyUI's own choice for 8-bit weights casts too
        needs_cast = stored != compute or compute == torch.float16  # in fp16, some layers receive the fp32 stream
        config.custom_operations = comfy.ops.manual_cast if needs_cast else comfy.ops.disable_weight_init

    model = MossImage(config)
    # Norms and biases are a ten-thousandth of the model; rounding them to fp8 would save nothing.
    for vector in (parameter for parameter in model.diffusion_model.parameters() if parameter.ndim == 1):
        vector.data = vector.data.to(compute)
    management.archive_model_dtypes(model.diffusion_model)
    for layer in (module for module in model.diffusion_model.modules() if isinstance(module, torch.nn.Linear)):
        vars(layer)["bias_comfy_model_dtype"] = compute  # under dynamic VRAM, a layer has no bias until it is loaded
    patcher = compat.create_patcher(model, weights, load_device, offload_device, is_dynamic=not disable_dynamic)
    if not config.quant_config and not patcher.is_dynamic():  # dynamic VRAM converts as it streams from the file
        weights = {
            key: value if is_attention_hint(key) else value.to(stored if value.ndim == 2 else compute)
            for key, value in weights.items()
        }
    model.load_model_weights(weights, assign=True)  # no second copy in RAM
    model.to(offload_device)
    patcher.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, CACHE_KEY, sample_with_cache)
    patcher.add_callback(CallbacksMP.ON_CLONE, complete_stock_lora)
    patcher.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "moss_press_lora_hooks", check_lora_hooks)
    add_sampling_wrapper(patcher)
    patcher.cached_patcher_init = (load_model, (path, int8))
    return patcher
