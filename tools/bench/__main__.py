"""The `bench` command: `bench [subcommand] [options]`."""

import sys
from importlib import import_module

from ..comfy_import import import_comfyui
from ..console import create_command_parser
from ..environment import get_cache_directory
from . import BENCHMARKS, DEFAULT_BENCHMARK


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0] in BENCHMARKS:
        name = arguments.pop(0)
        command, epilog = f"bench {name}", None
    else:
        name, command = DEFAULT_BENCHMARK, "bench [subcommand]"
        epilog = "subcommands:\n" + "\n".join(f"  {key:14}{summary}" for key, summary in BENCHMARKS.items())
    import_comfyui()  # the modules import ComfyUI; those that use a GPU select it later
    module = import_module(f".{name.replace('-', '_')}", __package__)
    parser = create_command_parser(command, module.__doc__, epilog=epilog)
    if hasattr(module, "add_arguments"):
        module.add_arguments(parser)
    options = parser.parse_args(arguments)
    get_cache_directory().mkdir(parents=True, exist_ok=True)  # random weights are too large for the system's /tmp
    module.run_benchmark(options)


if __name__ == "__main__":
    main()
