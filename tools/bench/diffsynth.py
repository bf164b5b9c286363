"""Times DiffSynth and this pack on the same random weights at full width."""

import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.guidance import parse_layers

from ..comfy_import import import_comfyui
from ..console import format_header, format_row, print_status
from .builtin import Settings
from .measurement import Measurement, count_pass_operations, measure_call, measure_matmul_rate
from .random_weights import (
    EMPTY_LENGTH,
    create_random_prompts,
    create_random_tensor,
    write_dit,
    write_encoder,
    write_vae,
)
from .systems import DiffSynth, MossPress, compute_relative_error

BASELINE, PACK = "DiffSynth", "exact"
STAGES = ("sample", "narrow", "encode", "decode")
NARROW = DiTConfig(width=128, head_width=64, ffn_width=384, text_width=128)  # its time is nearly all overhead
TEXT_LENGTHS = 60, 2000


class SampleCase(NamedTuple):
    side: int
    text_length: int
    steps: int

    def __str__(self) -> str:
        return f"sample {self.side} px, {self.text_length} tokens, {self.steps} step(s)"


@dataclass(frozen=True)
class Plan:
    directory: Path
    device: torch.device
    dtype: torch.dtype
    depth: int
    encoder_depth: int
    skip: list[int]
    cases: list[SampleCase]
    stages: list[str]

    def count_operations(self, case: SampleCase) -> int:
        passes = (case.text_length, self.depth), (EMPTY_LENGTH, self.depth - len(self.skip))
        return case.steps * sum(count_pass_operations((case.side // 16) ** 2, *sizes) for sizes in passes)


@torch.inference_mode()
def run_system(name: str, plan: Plan) -> None:
    """Runs in a separate process, so that the peak memory of one system excludes the other's."""
    if name == BASELINE:
        system: Any = DiffSynth(
            plan.device, plan.dtype, DiTConfig(depth=plan.depth), {"num_hidden_layers": plan.encoder_depth}
        )
    else:
        import_comfyui(cpu=plan.device.type == "cpu")
        system = MossPress()
    results, models = {}, dict[str, Any]()

    def record_measurement(task: str, function: Callable[[], torch.Tensor], repeat_count: int = 1) -> None:
        results[task, name] = tuple(measurement := measure_call(function, plan.device, repeat_count))
        print_status(f"{task}: {name} took {measurement.seconds:.2f} s")

    def load_part(part: str, use_model: Callable[[Any], torch.Tensor]) -> Any:
        """Files are mapped lazily, so the load time includes `use_model`, which computes a small result."""
        models.clear()
        system.unload_models()
        gc.collect()
        load_model = partial(getattr(system, f"load_{part}"), plan.directory / f"{part}.safetensors")
        record_measurement(f"load {part} and use it once", lambda: use_model(models.setdefault(part, load_model())))
        return lambda function, *arguments: partial(function, models[part], *arguments)

    if "sample" in plan.stages:
        dit = load_part(
            "dit",
            lambda model: system.sample_latent(model, create_random_prompts(EMPTY_LENGTH), 32, 1, plan.skip, "exact"),
        )
        for case in plan.cases:
            prompts = create_random_prompts(case.text_length)
            record_measurement(
                str(case), dit(system.sample_latent, prompts, case.side, case.steps, plan.skip, "exact"), 2
            )
    if "narrow" in plan.stages:
        system.sizes = NARROW
        prompts = create_random_prompts(TEXT_LENGTHS[0], NARROW.text_width)
        sample = partial(
            system.sample_latent, system.load_dit(plan.directory / "narrow.safetensors"), prompts, 256, 10, [22]
        )
        record_measurement(
            f"sample 256 px at width {NARROW.width}, {NARROW.depth} blocks, 10 steps", partial(sample, "exact"), 3
        )
    if "encode" in plan.stages:
        encoder = load_part("encoder", lambda model: system.encode_tokens(model, [*range(EMPTY_LENGTH)]))
        for length in TEXT_LENGTHS:
            record_measurement(f"encode {length} tokens", encoder(system.encode_tokens, [*range(length)]), 2)
    if "decode" in plan.stages:
        vae = load_part("vae", lambda model: system.decode(model, create_random_tensor(1, 128, 2, 2)))
        for side in sorted({case.side for case in plan.cases}):
            record_measurement(
                f"decode {side} px", vae(system.decode, create_random_tensor(1, 128, side // 16, side // 16))
            )
    torch.save(results, plan.directory / f"{name}.pt")


def format_results(plan: Plan, results: dict[tuple[str, str], Measurement], matmul_rate: float) -> str:
    titles = "Task", "System", "Seconds", "Speed-up", "Peak GB", "Error", "Of matmul rate"
    lines = [format_header(*titles, text_column_count=2)]
    cases, tasks = {str(case): case for case in plan.cases}, [task for task, _ in results]
    for (task, name), (seconds, peak, output) in sorted(results.items(), key=lambda row: tasks.index(row[0][0])):
        baseline = results[task, BASELINE]
        error = compute_relative_error(output, baseline.output)
        speedup, error_cell = ("", "") if name == BASELINE else (f"{baseline.seconds / seconds:.2f}x", f"{error:.1e}")
        utilization = f"{plan.count_operations(cases[task]) / seconds / matmul_rate:.0%}" if task in cases else ""
        cells = name, f"{seconds:.2f}", speedup, f"{peak / 1e9:.1f}", error_cell, utilization
        lines.append(format_row(task if name == BASELINE else "", *cells))
    return "\n".join(lines)


def compare_systems(settings: Settings) -> str:
    """Return a Markdown table of the measurements."""
    from comfyui_moss_press.moss_model.comfyui.weights import cpu_has_bf16

    is_gpu, directory = settings.is_gpu, settings.directory
    device = torch.device("cuda" if is_gpu else "cpu")
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if is_gpu else cpu_has_bf16()
    dtype = torch.bfloat16 if has_bf16 else torch.float16 if is_gpu else torch.float32
    cases = [SampleCase(side, length, settings.steps) for side in settings.sides for length in TEXT_LENGTHS]
    # Skipping one of a few blocks would make the negative pass far cheaper than it really is.
    skip = sorted(parse_layers("auto", settings.depth)) if settings.depth > 10 else []
    plan = Plan(directory, device, dtype, settings.depth, settings.encoder_depth, skip, cases, settings.stages)

    print_status("Writing random weights")
    write_dit(directory / "dit.safetensors", plan.depth)
    write_dit(directory / "narrow.safetensors", **asdict(NARROW))
    write_vae(directory / "vae.safetensors")
    if "encode" in plan.stages:
        write_encoder(directory / "encoder.safetensors", plan.encoder_depth)
    matmul_rate, results = measure_matmul_rate(device, dtype), dict[tuple[str, str], Measurement]()
    for system in (BASELINE, PACK):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            worker.submit(run_system, system, plan).result()
        results |= {key: Measurement(*row) for key, row in torch.load(directory / f"{system}.pt").items()}
    return f"{dtype}, matmul {matmul_rate / 1e9:.0f} GFLOP/s\n\n{format_results(plan, results, matmul_rate)}"
