"""Samples with the oracles' weights on a running server."""

from safetensors.torch import load_file

from comfyui_moss_press.moss_model.comfyui.sampling import SamplerConfig, create_empty_latent, sample_latent
from tools.graph import Graph

from .oracles import NEGATIVE, PROMPT, compute_hidden_states

RELEASE = "oracle"


class Workflow(Graph):
    """Starts with the loader, the prompts and an empty 96 x 64 latent. Tests rewire `model` and `latent`."""

    def __init__(self, server, prompt=PROMPT, negative=NEGATIVE, release=RELEASE):
        self.server = server
        loader = self.add("MossPressLoader", model=release)
        self.model, self.clip, self.vae = loader[0], loader[1], loader[2]
        self.text = self.add("MossPressEncode", clip=self.clip, prompt=prompt, negative=negative)
        self.latent = self.add_empty_latent(96, 64)

    def add_model_patch(self, class_type, **inputs):
        self.model = self.add(class_type, model=self.model, **inputs)
        return self

    def get_latent(self, node):
        saved = self.add("SaveLatent", samples=node, filename_prefix="latent")
        self.outputs = self.server.run_workflow(self)
        return load_file(self.server.get_file_path(self.outputs[saved.id]["latents"][0]))["latent_tensor"]

    def run_sampler(self, steps=4, **settings):
        return self.get_latent(self.add_sampler(self.model, self.text, self.latent, steps=steps, **settings))

    def run_ksampler(self, steps=4, cfg=3.0):
        links = {"model": self.model, "positive": self.text[0], "negative": self.text[1], "latent_image": self.latent}
        settings = {"seed": 0, "steps": steps, "cfg": cfg, "sampler_name": "euler", "scheduler": "simple", "denoise": 1}
        return self.get_latent(self.add("KSampler", **links, **settings))


def sample_in_process(model, steps=4, **config_fields):
    """Compute the result of `Workflow.run_sampler` in this process, where a test can inspect `model`."""
    positive, negative = ([[compute_hidden_states(text), {}]] for text in (PROMPT, NEGATIVE))
    return sample_latent(
        model, positive, negative, create_empty_latent(96, 64), 0, SamplerConfig(steps, **config_fields)
    )["samples"]
