"""The digest of a batch's models, which batch records store."""

from comfy_api.latest._io import Hidden, HiddenHolder
from comfy_execution.graph import DynamicPrompt

from comfyui_moss_press.nodes.provenance import compute_models_digest
from tools.graph import Graph


def test_the_models_digest_is_that_of_release_0_2_0():
    graph = Graph()
    loader = graph.add("MossPressLoader", model="miniature")
    lora = graph.add("MossPressLora", model=loader, lora_name="styles\\ink.safetensors", strength=1)
    model = graph.add("TorchCompileModel", model=graph.add("SelectModelDevice", model=lora, device="gpu:1"))
    clip = graph.add("SelectCLIPDevice", clip=loader[1], device="cpu")
    run = graph.add("MossPressRun", model=model, clip=clip, vae=loader[2])
    hidden = HiddenHolder.from_dict({Hidden.dynprompt: DynamicPrompt(graph), Hidden.unique_id: run.id})
    assert compute_models_digest(hidden) == "a2b7b29e94089c99e63293f1"
    del graph[run.id]["inputs"]["vae"]
    assert compute_models_digest(hidden) is None
