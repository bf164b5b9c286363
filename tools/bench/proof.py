"""Measures the proof's accuracy and CPU time on rendered pages with known typos."""

import argparse
import hashlib
import shelve
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, MutableMapping
from contextlib import nullcontext
from typing import Any

from PIL import Image

from comfyui_moss_press.layout.proof.proofread import proofread
from comfyui_moss_press.layout.proof.rapid import load_ocr
from comfyui_moss_press.layout.proof.report import describe

from ..console import format_header, print_row
from .proof_pages import generate_page

FIRST_TEST_SEED = 10_000  # thresholds are tuned on seeds below this
COLUMNS = (
    *("Kind", "Pages", "Errors", "Caught", "Unsure", "Passed"),
    *("Clean", "False alarms", "Unsure", "Strays", "CPU s"),
)


class OcrCache:
    """Stores OCR results with their CPU time, so that the matching can be tuned without running OCR again."""

    def __init__(self, store: MutableMapping[str, Any]) -> None:
        self.store, self.saved_seconds = store, 0.0

    def wrap_function(self, name: str, function: Callable[[Image.Image], Any]) -> Callable[[Image.Image], Any]:
        def get_result(image: Image.Image) -> Any:
            key = f"{name} {image.size} {hashlib.sha1(image.tobytes()).hexdigest()}"
            if key in self.store:
                result, seconds = self.store[key]
                self.saved_seconds += seconds
                return result
            start = time.process_time()
            result = function(image)
            self.store[key] = result, time.process_time() - start
            return result

        return get_result


def print_group(name: str, counts: Counter[str], seconds: list[float]) -> None:
    def format_ratios(total_key: str, *keys: str) -> list[str]:
        total = counts[total_key]
        return [str(total), *(f"{counts[key]} ({counts[key] / max(total, 1):.1%})" for key in keys)]

    cells = format_ratios("typo", "caught", "typo unsure", "passed") + format_ratios("clean", "alarm", "clean unsure")
    print_row(name, len(seconds), *cells, counts["stray"], f"{statistics.median(seconds):.2f} / {max(seconds):.2f}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pages", type=int, default=210)
    parser.add_argument("--first-seed", type=int, default=FIRST_TEST_SEED)
    parser.add_argument("--cache", help="a file that stores OCR results between executions")
    parser.add_argument("--verbose", action="store_true", help="list every item with an incorrect verdict")


def run_benchmark(options: argparse.Namespace) -> None:
    counts_by_group: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, list[float]] = defaultdict(list)
    max_length = 0
    with shelve.open(options.cache) if options.cache else nullcontext(dict[str, Any]()) as store:
        cache, ocr = OcrCache(store), load_ocr(threads=1)
        ocr = ocr._replace(find=cache.wrap_function("find", ocr.find), read=cache.wrap_function("read", ocr.read))
        for seed in range(options.first_seed, options.first_seed + options.pages):
            page = generate_page(seed)
            max_length = max(max_length, sum(map(len, page.rendered_texts)))
            start = time.process_time() + cache.saved_seconds
            proof = proofread(page.image, page.arrangement, ocr)
            elapsed = time.process_time() + cache.saved_seconds - start
            counts = Counter(stray=sum(stray.is_sure for stray in proof.strays))
            for item, rendered_text in zip(proof.items, page.rendered_texts, strict=True):
                truth = "clean" if rendered_text == item.expected.positioned_item.text else "typo"
                flagged, unflagged = ("alarm", "right") if truth == "clean" else ("caught", "passed")
                outcome = flagged if item.needs_repair else f"{truth} unsure" if item.verdict == "unsure" else unflagged
                counts.update([truth, outcome])
                if options.verbose and outcome not in ("right", "caught"):
                    print(seed, outcome, describe(item), f"rendered {rendered_text[:40]!r}", flush=True)
            for group in (f"{page.language} {page.kind}", "all"):
                counts_by_group[group] += counts
                seconds[group].append(elapsed)
    print(format_header(*COLUMNS))
    for group in sorted(counts_by_group, key=lambda name: (name == "all", name)):
        print_group(group, counts_by_group[group], seconds[group])
    print(f"CPU s is the median and maximum per page, on one thread. The longest page has {max_length} characters.")
