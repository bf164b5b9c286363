"""Runs batches without ComfyUI's queue, with an image generator that renders text in a font."""

import csv
import io
from dataclasses import dataclass, field

import openpyxl
from PIL import Image

from comfyui_moss_press.layout.batch.resume import ResumeState
from comfyui_moss_press.layout.batch.runner import BatchRunner
from comfyui_moss_press.layout.batch.storage import BatchStorage
from comfyui_moss_press.layout.batch.tasks import BatchConfig
from comfyui_moss_press.layout.batch.validation import validate_batch
from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.preflight import TokenCounter
from comfyui_moss_press.layout.repair.mending import Policy
from comfyui_moss_press.layout.table.filling import find_column_keys
from comfyui_moss_press.layout.table.sheet import read_sheet
from comfyui_moss_press.moss_model.comfyui.tokenizer import count_prompt_tokens, count_tokens
from comfyui_moss_press.moss_model.tokenizer import TOKEN_LIMIT
from tools.bench.proof_painter import FakePainter

from .layouts import make_document, make_text
from .pages import render_page

COUNTER = TokenCounter(count_prompt_tokens, count_tokens, TOKEN_LIMIT)


def make_card(*extra_items, **keys):
    items = make_text("{{name}}", [32, 32, 480, 112]), make_text("{{price}}", [160, 144, 352, 208]), *extra_items
    return make_document(*items, **{"width": 512, "height": 512} | keys)


def make_product_rows(count):
    return [["sku", "name", "price"], *([f"{n:05}", f"Product {n}", f"{n}.50"] for n in range(1, count + 1))]


def format_csv(rows, **options):
    file = io.StringIO()
    csv.writer(file, **options).writerows(rows)
    return file.getvalue()


def create_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


@dataclass
class FakeImageGenerator(FakePainter):
    misprints: dict = field(default_factory=dict)
    log: list = field(default_factory=list)  # "encoder" or "dit" for each model call

    def encode_prompts(self, arrangements):
        self.log.append("encoder")

    def generate_image(self, arrangement, seed):
        self.log.append("dit")
        image = render_page(arrangement, self.misprints)
        image.putpixel((0, 0), (255, 255 - seed % 7, 255 - seed % 11))
        return image

    def __call__(self, patches):
        self.log.append("dit")
        return super().__call__(patches)


class BatchWorkspace:
    """An input and an output directory."""

    def __init__(self, base):
        self.overlaps_sampling = False
        self.input, self.output = base / "input", base / "output"
        self.input.mkdir()
        self.output.mkdir()

    def find_file(self, name):
        if not (self.input / name).is_file():
            raise LayoutError(f"There is no {name}.")
        return self.input / name

    def create_config(self, table, layout=None, file="cards.csv", name="cards/{{sku}}", sheet_name="", **keys):
        if isinstance(table, openpyxl.Workbook):
            file = file.replace(".csv", ".xlsx")
            table.save(self.input / file)
        else:
            (self.input / file).write_text(format_csv(table), "utf-8", newline="")
        layout = layout or make_card()
        return BatchConfig(
            layout, read_sheet(self.input / file, find_column_keys(layout, name), sheet_name), name, **keys
        )

    def validate_batch(self, *arguments, **keys):
        return validate_batch(self.create_config(*arguments, **keys), COUNTER, self.find_file, lambda *_: None)

    def run_batch(
        self,
        *arguments,
        generator=None,
        ocr=None,
        attempts=1,
        settings_digest="a",
        chunks=None,
        on_done=lambda _: None,
        **keys,
    ):
        config = self.create_config(*arguments, **keys)
        self.storage = BatchStorage(self.output, config.sheet.name, chunks=chunks or {}, sheet_title=config.sheet.title)
        tasks = validate_batch(config, COUNTER, self.find_file, lambda *_: None).tasks
        resume_state = ResumeState(config, self.storage, self.find_file, settings_digest, ocr is not None)
        resume_state.update_statuses(tasks, lambda *_: None)
        BatchRunner(
            resume_state,
            lambda: generator or FakeImageGenerator(),
            ocr,
            Policy(attempts),
            on_done,
            self.overlaps_sampling,
        ).run_tasks(tasks)
        return tasks

    def read_output_files(self, directory="cards"):
        return {path.name: path.read_bytes() for path in (self.output / directory).iterdir()}

    def open_image(self, file):
        with Image.open(self.output / file) as image:
            image.load()
        return image


class OutputMonitor:
    """Asserts that every PNG in `directory` is complete, and is never deleted or rewritten."""

    def __init__(self, directory):
        self.directory, self.file_versions = directory, {}

    def check_files(self):
        for path in self.directory.glob("*.png"):
            version = path.stat().st_ino, path.stat().st_mtime_ns
            if path not in self.file_versions:
                with Image.open(path) as image:
                    image.load()
            assert self.file_versions.setdefault(path, version) == version
        assert all(path.exists() for path in self.file_versions)
