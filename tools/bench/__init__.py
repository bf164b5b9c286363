"""Benchmarks. They download nothing; docs/benchmarks.md has their results.

Each subcommand of `bench` is the module of the same name. It defines `run_benchmark(options)` and, if it has options,
`add_arguments(parser)`.
"""

DEFAULT_BENCHMARK = "model"
BENCHMARKS = {
    "model": "time this pack, ComfyUI's built-in model and DiffSynth on random weights (the default)",
    "edit": "time sampling with and without a reference image",
    "memory": "measure peak RAM with random weights of the released sizes",
    "traffic": "count the kernels and bytes of one block, beside the built-in model's",
    "quality": "compare the sampler's speeds on the miniature",
    "layout": "time layouts in Python, the server and the editor",
    "expander": "expand a set of requests, and validate every layout",
    "proof": "measure the proof on rendered pages with known typos",
    "proof-nodes": "time the Proof and Finish nodes",
    "batch": "measure the time and memory of batches",
}
