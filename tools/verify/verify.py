"""Checks the pack against DiffSynth on your weights, then scores the text that each speed renders."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

import torch

from comfyui_moss_press.layout.starters import STARTERS

from ..comfy_import import import_comfyui
from ..console import create_command_parser, format_header, format_row, print_status
from ..pack import ROOT


def parse_options() -> argparse.Namespace:
    parser = create_command_parser("verify", __doc__)
    parser.add_argument(
        "--model", type=Path, required=True, metavar="PATH", help="a release directory, with transformer/"
    )
    parser.add_argument("--output", type=Path, default=ROOT / "output" / "verify", help="for images and verify.json")
    checking, scoring = parser.add_argument_group("checking"), parser.add_argument_group("scoring")
    checking.add_argument("--check-side", type=int, default=256, choices=range(32, 2049, 16), metavar="PIXELS")
    checking.add_argument("--check-steps", type=int, default=8, choices=range(2, 51), metavar="STEPS")
    scoring.add_argument("--layouts", nargs="*", choices=STARTERS, default=STARTERS, help="an empty list skips scoring")
    scoring.add_argument("--scale", type=float, default=1.0, help="a factor for the layouts' sizes")
    scoring.add_argument("--steps", type=int, default=50, choices=range(1, 1001), metavar="STEPS")
    return parser.parse_args()


def format_checks(checks: list[dict[str, Any]]) -> str:
    rows = []
    for check in checks:
        error = "not finite" if check["error"] is None else f"{check['error']:.1e}"
        verdict = "agrees" if check["agrees"] else "DISAGREES"
        rows.append(format_row(check["stage"], check["precision"], error, f"{check['limit']:g}", verdict))
    return "\n".join(
        [format_header("Stage", "Precision", "Error", "Limit", "With DiffSynth", text_column_count=2), *rows]
    )


def format_speeds(speeds: dict[str, Any]) -> str:
    row = "| {0} | {coverage:.1%} | {right:.1%} | {placement:.1%} | {seconds:.1f} |"
    rows = (row.format(speed, **scores) for speed, scores in speeds.items())
    return "\n".join([format_header("Speed", "Coverage", "Items right", "Placement", "Seconds"), *rows])


def verify_release(options: argparse.Namespace) -> list[str]:
    """Return the names of the stages that disagree with DiffSynth."""
    import comfy.model_management as management
    from comfyui_version import __version__

    from comfyui_moss_press.moss_model.comfyui.loading import check_release

    from .agreement import Comparison
    from .speeds import score_speeds

    release, device = options.model.expanduser().resolve(), management.get_torch_device()
    check_release(release)
    options.output.mkdir(parents=True, exist_ok=True)
    report: dict[str, Any] = {"model": release.name, "comfyui": __version__, "torch": torch.__version__}
    report |= {"device": management.get_torch_device_name(device), "scale": options.scale, "steps": options.steps}

    def update_report(**results: Any) -> None:
        report.update(results)
        (options.output / "verify.json").write_text(json.dumps(report, ensure_ascii=False, indent=1), "utf-8")

    print_status(f"Running DiffSynth on {device}")
    comparison = Comparison(release, options.check_side, options.check_steps)
    print_status("Running MOSS Press")
    checks: list[dict[str, Any]] = [
        check._asdict() | {"agrees": check.agrees, "error": check.error if math.isfinite(check.error) else None}
        for check in comparison.run_checks()
    ]
    update_report(checks=checks)
    print(format_checks(checks))
    if options.layouts:
        if device.type == "cpu":
            print_status("On a CPU, scoring the released weights takes days. An empty --layouts leaves it out.")
        update_report(speeds=score_speeds(release, options.layouts, options.scale, options.steps, options.output))
        print(format_speeds(report["speeds"]))
    print_status(f"Saved in {options.output}")
    return [*dict.fromkeys(check["stage"] for check in checks if not check["agrees"])]


@torch.inference_mode()
def main() -> None:
    options = parse_options()
    import_comfyui(cpu=not torch.cuda.is_available())
    try:
        failed_stages = verify_release(options)
    except ValueError as error:  # a bad file or size, which the message names
        sys.exit(str(error))
    if failed_stages:
        sys.exit(
            f"The pack disagrees with DiffSynth in: {', '.join(failed_stages)}. Please report it, with verify.json."
        )


if __name__ == "__main__":
    main()
