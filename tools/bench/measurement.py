"""Measures time, peak memory and arithmetic throughput."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

from comfyui_moss_press.moss_model.config import DiTConfig
from comfyui_moss_press.moss_model.dit import TEXT_ADAPTER_DEPTH


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int  # allocated on a GPU; the process's resident memory on a CPU
    output: Tensor


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def get_cpu_seconds(*pids: int) -> float:
    """Return the user and system time of the processes `pids`."""
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def measure_call(function: Callable[[], Tensor], device: torch.device, repeat_count: int = 1) -> Measurement:
    """Call `function` `repeat_count` times, and report the shortest duration."""
    process, finished, peak = psutil.Process(), threading.Event(), 0

    def poll_memory() -> None:
        nonlocal peak
        while not finished.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=poll_memory, daemon=True).start()
    times = []
    for _ in range(repeat_count):
        started = time.perf_counter()
        output = function().cpu()  # waits for the GPU
        times.append(time.perf_counter() - started)
    finished.set()
    peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else max(peak, process.memory_info().rss)
    return Measurement(min(times), peak, output.float())


def measure_matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Return the operations per second of a matrix product with the shape of the DiT's largest."""
    count = 200 if device.type == "cuda" else 1
    x, weight = (torch.randn(rows, DiTConfig.width, device=device, dtype=dtype) for rows in (4096, DiTConfig.ffn_width))

    def multiply_matrices() -> Tensor:
        for _ in range(count):
            product = torch.nn.functional.linear(x, weight)
        return product[0]

    return count * 2 * len(x) * weight.numel() / measure_call(multiply_matrices, device, repeat_count=5).seconds


def count_pass_operations(image_token_count: int, text_token_count: int, block_count: int) -> int:
    """Count the multiplications and additions in the projections and attention of one forward pass."""
    width = DiTConfig.width

    def count_block_operations(token_count: int) -> int:
        return 2 * token_count * width * (4 * width + 3 * DiTConfig.ffn_width + 2 * token_count)

    return block_count * count_block_operations(
        image_token_count + text_token_count
    ) + TEXT_ADAPTER_DEPTH * count_block_operations(text_token_count)
