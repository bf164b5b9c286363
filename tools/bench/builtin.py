"""Times ComfyUI's built-in MOSS-Image beside this pack, in one server with default flags, on the same random files."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from comfyui_moss_press.moss_model.guidance import parse_layers

from ..comfy_server import Server, start_server
from ..console import print_status
from ..graph import Graph, Link, Node
from .random_weights import EMPTY_LENGTH, write_dit, write_encoder, write_int8_dit, write_lora, write_vae
from .systems import compute_relative_error

STAGES = ("sample", "recipes", "image", "vram")
PRECISIONS = ["bf16", "int8"]
TEXT_LENGTHS = 60, 500, 3000
FULL_ENCODER_DEPTH = 32  # the only depth that ComfyUI's CLIPLoader reads
HEADER = "| Task | Built-in, s | MOSS Press, s | Speed-up | Error |\n|---|--:|--:|--:|--:|"


@dataclass(frozen=True)
class Settings:
    directory: Path
    is_gpu: bool
    depth: int
    encoder_depth: int
    sides: list[int]
    steps: int
    stages: list[str]
    precisions: list[str]


@dataclass(frozen=True)
class Job:
    precision: str = "bf16"
    side: int = 1024
    text_length: int = 500
    steps: int = 50
    speed: str = "exact"
    has_lora: bool = False  # a few-step LoRA, at CFG 1

    def __str__(self) -> str:
        recipe = "LoRA" if self.has_lora else f"`{self.speed}`"
        return f"{recipe}, {self.precision}, {self.side} px, {self.text_length:,} tokens, {self.steps} steps"


class Comparison:
    """Builds each system's workflow as its users would, and collects the rows of the table."""

    def __init__(self, settings: Settings, server: Server) -> None:
        self.settings, self.server, self.seeds = settings, server, itertools.count(1)
        # Skipping one of a few blocks would make the negative pass far cheaper than it really is.
        self.skip_layers = ",".join(map(str, parse_layers("auto" if settings.depth > 10 else "", settings.depth)))

    def add_prompts(self, graph: Graph, job: Job, is_builtin: bool, digit: int = 7) -> tuple[Link, Link]:
        texts = str(digit) * (job.text_length - EMPTY_LENGTH), ""  # each digit is one token
        if is_builtin:
            clip = graph.add("CLIPLoader", clip_name="encoder.safetensors", type="moss_image")
            positive, negative = (graph.add("CLIPTextEncode", clip=clip, text=text) for text in texts)
            return positive[0], negative[0]
        clip = graph.add("MossPressTextEncoderLoader", clip_name="encoder.safetensors")
        encoded = graph.add("MossPressEncode", clip=clip, prompt=texts[0], negative=texts[1])
        return encoded[0], encoded[1]

    def add_model(self, graph: Graph, job: Job, is_builtin: bool) -> Node:
        file, lora = f"{job.precision}.safetensors", "lora.safetensors"
        if not is_builtin:
            model = graph.add("MossPressModelLoader", unet_name=file)
            return graph.add("MossPressLora", model=model, lora_name=lora, strength=1.0) if job.has_lora else model
        model = graph.add("UNETLoader", unet_name=file, weight_dtype="default")
        if job.has_lora:
            return graph.add("LoraLoaderModelOnly", model=model, lora_name=lora, strength_model=1.0)
        layers = {"double_layers": "", "single_layers": self.skip_layers, "start_percent": 0.0, "end_percent": 1.0}
        return graph.add("SkipLayerGuidanceDiTSimple", model=model, **layers)

    def add_sampler(self, graph: Graph, job: Job, is_builtin: bool, prompts: tuple[Link, Link]) -> Node:
        model, latent = self.add_model(graph, job, is_builtin), graph.add_empty_latent(job.side, job.side)
        inputs = {"model": model, "positive": prompts[0], "negative": prompts[1], "seed": next(self.seeds)}
        inputs |= {"steps": job.steps, "cfg": 1.0 if job.has_lora else 3.0}
        if is_builtin:
            return graph.add(
                "KSampler", **inputs, latent_image=latent, sampler_name="euler", scheduler="simple", denoise=1
            )
        skip_layers = "" if job.has_lora else self.skip_layers
        return graph.add(
            "MossPressSampler", **inputs, latent=latent, shift=5.0, skip_layers=skip_layers, speed=job.speed
        )

    def time_graph(self, graph: Graph) -> float:
        """Return the seconds between the server's own start and end of the execution."""
        prompt_id = self.server.queue_workflow(graph)
        self.server.wait_for_outputs(prompt_id)
        messages = dict(self.server.request_json(f"/history/{prompt_id}")[prompt_id]["status"]["messages"])
        return (messages["execution_success"]["timestamp"] - messages["execution_start"]["timestamp"]) / 1000

    def time_sampling(self, job: Job, is_builtin: bool) -> float:
        """A short run first loads the model, and leaves the encoded prompts in ComfyUI's cache."""
        for steps in (2, job.steps) if self.settings.is_gpu else (1, job.steps):
            graph = Graph()
            latent = self.add_sampler(graph, replace(job, steps=steps), is_builtin, self.add_prompts(graph, job, False))
            graph.add("SaveLatent", samples=latent, filename_prefix="latent")
            seconds = self.time_graph(graph)
        return seconds

    def measure_error(self, job: Job) -> float:
        """Return the relative error between the two models' velocities in one pass of KSampler."""
        graph, saved = Graph(), []
        prompts = self.add_prompts(graph, job, False)
        for is_builtin in (True, False):
            sampler = self.add_sampler(graph, replace(job, steps=1), True, prompts)
            graph[sampler.id]["inputs"] |= {"model": self.add_model(graph, job, is_builtin)[0], "seed": 0, "cfg": 1.0}
            saved.append(graph.add("SaveLatent", samples=sampler, filename_prefix="latent"))
        outputs = self.server.run_workflow(graph)
        expected, actual = (
            load_file(self.server.get_file_path(outputs[n.id]["latents"][0]))["latent_tensor"] for n in saved
        )
        noise = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
        return compute_relative_error(noise - actual, noise - expected)

    def time_image(self, job: Job, is_builtin: bool, digit: int) -> float:
        graph = Graph()
        latent = self.add_sampler(graph, job, is_builtin, self.add_prompts(graph, job, is_builtin, digit))
        vae = graph.add("VAELoader", vae_name="vae.safetensors")
        graph.add("SaveImage", images=graph.add("VAEDecode", samples=latent, vae=vae), filename_prefix="image")
        return self.time_graph(graph)

    def time_first_image(self, job: Job, is_builtin: bool) -> float:
        self.server.request_json("/free", {"unload_models": True, "free_memory": True})
        time.sleep(3)  # the server frees between executions, and does not report when it has finished
        return self.time_image(job, is_builtin, 1)

    def time_encoding(self, job: Job, is_builtin: bool) -> float:
        for digit in (3, 4):
            graph = Graph()
            graph.add("PreviewAny", source=self.add_prompts(graph, job, is_builtin, digit)[0])
            seconds = self.time_graph(graph)
        return seconds

    def time_decoding(self, job: Job, is_builtin: bool) -> float:
        """Both decode with ComfyUI's VAE. MossPressLoader keeps it in fp32, as DiffSynth does."""
        for _ in range(2):
            graph = Graph()
            vae = graph.add("VAELoader", vae_name="vae.safetensors")[0]
            vae = vae if is_builtin else graph.add("MossPressLoader", model="release")[2]
            latent = graph.add(
                "LatentMultiply", samples=graph.add_empty_latent(job.side, job.side), multiplier=1 / next(self.seeds)
            )
            graph.add(
                "PreviewAny", source=graph.add("GetImageSize", image=graph.add("VAEDecode", samples=latent, vae=vae))
            )
            seconds = self.time_graph(graph)
        return seconds

    def compare_timings(
        self, task: str, measure: Callable[[Job, bool], float], job: Job, error: float | None = None
    ) -> str:
        builtin, ours = measure(job, True), measure(job, False)
        error_cell = "" if error is None else f"{error:.1e}"
        row = f"| {task} | {builtin:.2f} | {ours:.2f} | {builtin / ours:.2f}x | {error_cell} |"
        print_status(row)
        return row

    def compare_sampling(self, job: Job, note: str = "", has_error: bool = False) -> str:
        return self.compare_timings(
            f"{job}{note}", self.time_sampling, job, self.measure_error(job) if has_error else None
        )


def write_files(settings: Settings) -> None:
    models = settings.directory / "models"
    dit = write_dit(models / "diffusion_models" / "bf16.safetensors", settings.depth, fused_qkv=True)
    write_int8_dit(dit.with_stem("int8"), dit, torch.device("cuda" if settings.is_gpu else "cpu"))
    write_lora(models / "loras" / "lora.safetensors", settings.depth)
    encoder = write_encoder(
        models / "text_encoders" / "encoder.safetensors", settings.encoder_depth, "model.language_model."
    )
    vae = write_vae(models / "vae" / "vae.safetensors")
    for part, file in {"transformer": dit, "text_encoder": encoder, "vae": vae}.items():
        (models / "diffusers" / "release" / part).mkdir(parents=True)
        (models / "diffusers" / "release" / part / file.name).hardlink_to(file)


@contextmanager
def limit_vram(free_bytes: float) -> Iterator[None]:
    """Occupy the rest of the GPU's memory. The server's own CUDA context comes out of `free_bytes`."""
    torch.cuda.empty_cache()
    occupied = torch.empty(max(int(torch.cuda.mem_get_info()[0] - free_bytes), 0), dtype=torch.uint8, device="cuda")
    yield
    del occupied
    torch.cuda.empty_cache()


def compare_systems(settings: Settings) -> Iterator[str]:
    """Yield the rows of the table."""
    print_status("Writing random weights")
    write_files(settings)
    jobs = [Job(precision, settings.sides[0], steps=settings.steps) for precision in settings.precisions]
    with start_server(settings.directory, [] if settings.is_gpu else ["--cpu"]) as server:
        comparison = Comparison(settings, server)
        if "sample" in settings.stages:
            for job, side, length in itertools.product(jobs, settings.sides, TEXT_LENGTHS):
                yield comparison.compare_sampling(replace(job, side=side, text_length=length), has_error=length == 500)
        for job in jobs if "recipes" in settings.stages else ():
            yield comparison.compare_sampling(replace(job, steps=8, has_lora=True), has_error=True)
            yield comparison.compare_sampling(replace(job, steps=50, speed="fast"), " (built-in: all 50)")
        if "image" in settings.stages:
            yield from _compare_images(comparison, jobs)
    for gigabytes in (8, 3) if "vram" in settings.stages and settings.is_gpu else ():
        with limit_vram(gigabytes * 2**30), start_server(settings.directory, []) as server:
            for job in jobs:
                yield Comparison(settings, server).compare_sampling(replace(job, steps=8), f", {gigabytes} GB free")


def _compare_images(comparison: Comparison, jobs: list[Job]) -> Iterator[str]:
    yield comparison.compare_timings(f"Decode {jobs[0].side} px", comparison.time_decoding, jobs[0])
    if comparison.settings.encoder_depth != FULL_ENCODER_DEPTH:
        print_status(
            f"Encoding and whole images are left out: ComfyUI's loader needs --encoder-layers {FULL_ENCODER_DEPTH}"
        )
        return
    for length in TEXT_LENGTHS:
        yield comparison.compare_timings(f"Encode {length:,} tokens", comparison.time_encoding, Job(text_length=length))

    def time_next_image(job: Job, is_builtin: bool) -> float:
        """The prompt has a new length, as each row of a batch has."""
        comparison.time_image(replace(job, steps=1), is_builtin, 2)
        return comparison.time_image(replace(job, text_length=job.text_length + 1), is_builtin, 2)

    for job in jobs:
        yield comparison.compare_timings(f"First image, from unloaded models: {job}", comparison.time_first_image, job)
        yield comparison.compare_timings(f"Next image, from a new prompt: {job}", time_next_image, job)
