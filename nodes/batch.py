"""The Run node, which renders a layout for every row of a table."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import folder_paths
import torch
from comfy.model_management import throw_exception_if_processing_interrupted
from comfy_api.latest import io, ui
from server import PromptServer

from ..layout.batch.records import compute_digest
from ..layout.batch.report import (
    create_batch_report,
    describe_private_metadata,
    format_batch_report,
    write_report_files,
)
from ..layout.batch.resume import ResumeState
from ..layout.batch.runner import BatchRunner
from ..layout.batch.storage import BatchStorage
from ..layout.batch.tasks import BatchConfig, Task
from ..layout.batch.validation import ValidatedBatch, validate_batch
from ..layout.errors import LayoutError
from ..layout.finish.finishing import DEFAULT_DPI
from ..layout.proof.ocr import Ocr
from ..layout.proof.rapid import MissingOcrError, load_ocr
from ..layout.repair.mending import Policy
from ..layout.table.delimited import DEFAULT_ENCODING, ENCODINGS
from ..layout.table.filling import find_column_keys
from ..moss_model.comfyui.sampling import SamplerConfig
from .input_files import NO_TABLE_NAME, find_input_file, list_table_names, open_table, read_layout_input
from .inputs import (
    ADVANCED,
    CATEGORY,
    COUNTER,
    FALLBACK_NONE,
    MAX_DPI,
    create_attempts_input,
    create_fallback_inputs,
    create_layout_input,
    create_metadata_input,
    create_negative_input,
    create_repair_policy,
    create_sampler_inputs,
    create_seed_input,
    create_text_input,
)
from .painter import ModelPainter
from .provenance import METADATA_LAYOUT, MODEL_INPUTS, compute_models_digest, get_extra_chunks

MODE_PRINT, MODE_CHECK, MODE_PRINT_VALID = "print", "check only", "print the sound rows"
NO_MODEL_HEADLINE = "Checked only. To print, wire model, clip and vae."
INVALID_ROWS_HEADLINE = f'Nothing was printed. Correct these rows, or set mode to "{MODE_PRINT_VALID}".'
PROGRESS_INTERVAL_SECONDS = 0.5  # between messages during validation


def _create_inputs() -> list[io.Input]:
    """All are optional: a check needs no model, and ComfyUI would list a required input before the models."""
    name_tooltip = (
        "Each image's file name in the output directory, such as cards/{{sku}}. The columns in it identify the row. "
        "Empty uses the table's name and its first column."
    )
    rows_tooltip = "The table's row numbers, such as 2-101, 150. Empty means all. Give each server its own range."
    formats_tooltip = "Sizes or aspect ratios for each row, such as 1080x1350, 9:16. Empty keeps the layout's size."
    dpi_tooltip = "Sets the printed size. The pixels stay the same."
    return [
        io.Model.Input("model", optional=True, lazy=True, tooltip="A MOSS-Image model. A check needs none."),
        io.Clip.Input("clip", optional=True, lazy=True, tooltip="The model's text encoder."),
        io.Vae.Input("vae", optional=True, lazy=True, tooltip="The model's VAE."),
        create_layout_input(),
        io.Combo.Input(
            "table",
            options=list_table_names(),
            optional=True,
            tooltip="A CSV, TSV or XLSX file in the input directory. Each row fills the layout's {{column}} "
            "placeholders.",
        ),
        create_text_input("name", name_tooltip, optional=True),
        create_seed_input(
            "With the columns that identify a row, determines its noise. Changing it prints every row again.",
            control_after_generate=False,  # otherwise every execution would change it
            optional=True,
        ),
        io.Combo.Input(
            "mode",
            options=[MODE_PRINT, MODE_CHECK, MODE_PRINT_VALID],
            optional=True,
            tooltip="print: samples nothing if any row has a problem. check only: loads no model. "
            "print the sound rows: skips the rows that have problems.",
        ),
        create_text_input("rows", rows_tooltip, optional=True),
        create_text_input("formats", formats_tooltip, optional=True),
        create_attempts_input("How many times an image that fails its proof is repaired. 0 prints with no proof."),
        *create_sampler_inputs(optional=True),
        *create_fallback_inputs(advanced=True),
        io.Int.Input("dpi", default=DEFAULT_DPI, min=1, max=MAX_DPI, tooltip=dpi_tooltip, **ADVANCED),
        create_text_input("sheet", "The sheet of a workbook. Empty selects the one that has the columns.", **ADVANCED),
        create_text_input("locale", "A workbook's region, such as de-DE, for number separators and dates.", **ADVANCED),
        create_negative_input(),
        io.Combo.Input(
            "encoding",
            options=list(ENCODINGS),
            default=DEFAULT_ENCODING,
            tooltip="The character encoding of a CSV or TSV file. Uploading a file that is not UTF-8 previews each "
            "one. A byte order mark overrides it, and workbooks ignore it.",
            **ADVANCED,
        ),
        create_metadata_input(),
    ]


class MossPressRun(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MossPressRun",
            display_name="MOSS Press Run",
            category=CATEGORY,
            description="Prints the layout for every row of a table. Queue it again to print only the images that "
            "are missing, failed or changed.",
            inputs=_create_inputs(),
            outputs=[io.String.Output("report", tooltip="The result of every row, as JSON.")],
            hidden=[io.Hidden.unique_id, io.Hidden.dynprompt, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, table: str = NO_TABLE_NAME) -> bool:
        """Naming `table` here disables ComfyUI's own validation of it, whose message gives no remedy."""
        return True

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        """Always changes, since the work depends on the output directory. NaN would be invalid JSON in saved images."""
        return uuid4().hex

    @classmethod
    def check_lazy_status(cls, mode: str = MODE_PRINT, **inputs: Any) -> list[str]:
        return [name for name in MODEL_INPUTS if mode != MODE_CHECK and name in inputs and inputs[name] is None]

    @classmethod
    def execute(
        cls,
        model: Any = None,
        clip: Any = None,
        vae: Any = None,
        layout: str = "",
        table: str = NO_TABLE_NAME,
        name: str = "",
        seed: int = 0,
        mode: str = MODE_PRINT,
        rows: str = "",
        formats: str = "",
        attempts: int = Policy.attempts,
        if_still_wrong: str = FALLBACK_NONE,
        font: str = "",
        dpi: int = DEFAULT_DPI,
        sheet: str = "",
        locale: str = "",
        negative: str = "",
        encoding: str = DEFAULT_ENCODING,
        metadata: str = METADATA_LAYOUT,
        **sampler_inputs: Any,
    ) -> io.NodeOutput:
        document, sampler_config = read_layout_input(layout).document, SamplerConfig(**sampler_inputs)
        opened_sheet = open_table(table, find_column_keys(document, name), sheet, locale, encoding)
        batch_config = BatchConfig(document, opened_sheet, name, seed, formats, rows)
        chunks = get_extra_chunks(metadata, cls.hidden)
        storage = BatchStorage(Path(folder_paths.get_output_directory()), table, dpi, chunks, opened_sheet.title)
        models_digest = compute_models_digest(cls.hidden)
        settings_digest = models_digest and _compute_settings_digest(models_digest, sampler_config, dpi, negative)
        resume_state = ResumeState(batch_config, storage, find_input_file, settings_digest, attempts > 0)

        progress = BatchProgress(cls.hidden.unique_id)
        batch = validate_batch(batch_config, COUNTER, find_input_file, progress.report_validation)
        resume_state.update_statuses(batch.tasks, progress.report_validation)
        if mode == MODE_CHECK or not models_digest:
            headline = "Checked only." if mode == MODE_CHECK else NO_MODEL_HEADLINE
            return _write_results(batch, storage, headline, with_contact_sheets=False).node_output
        if mode == MODE_PRINT and any(task.status == "problem" for task in batch.tasks):
            results = _write_results(batch, storage, INVALID_ROWS_HEADLINE, with_contact_sheets=False)
            progress.send_ui_outputs(results.node_output.ui)  # ComfyUI sends none for a node that raises
            raise LayoutError(results.summary)

        policy = create_repair_policy(attempts, 0, if_still_wrong, font)
        create_painter = partial(ModelPainter, model, clip, vae, sampler_config, negative)
        ocr, overlaps_sampling = _load_required_ocr() if attempts else None, model.load_device.type != "cpu"
        runner = BatchRunner(resume_state, create_painter, ocr, policy, progress.report_task, overlaps_sampling)
        progress.send_ui_outputs({"text": [f"At the start:\n{format_batch_report(batch.tasks, batch.notes)}"]})
        progress.report_start(batch.tasks)
        runner.run_tasks(batch.tasks)
        headline = f"Printed {progress.new_count:,} now."
        return _write_results(batch, storage, headline, with_contact_sheets=True).node_output


def _compute_settings_digest(models_digest: str, sampler_config: SamplerConfig, dpi: int, negative: str) -> str:
    """Batch records store this digest, so its keys are literals, and an input added since 0.2.0 counts only if set."""
    settings: dict[str, Any] = {
        "steps": sampler_config.steps,
        "cfg": sampler_config.cfg,
        "shift": sampler_config.shift,
        "skip_layers": sampler_config.skip_layers,
        "speed": sampler_config.speed,
        "denoise": sampler_config.denoise,
    }
    if negative.strip():
        settings["negative"] = negative.strip()
    return compute_digest(models_digest, settings, dpi)


def _load_required_ocr() -> Ocr:
    try:
        return load_ocr(torch.get_num_threads())
    except MissingOcrError as error:
        raise MissingOcrError(f"{error}\nOr set attempts to 0, to print with no proof.") from None


class BatchResults(NamedTuple):
    summary: str
    node_output: io.NodeOutput


def _write_results(
    batch: ValidatedBatch, storage: BatchStorage, headline: str, with_contact_sheets: bool
) -> BatchResults:
    report_files = write_report_files(batch.tasks, storage, with_contact_sheets)
    notes = batch.notes if storage.chunks else [*describe_private_metadata(batch.tasks), *batch.notes]
    report = create_batch_report(batch.tasks, notes) | {
        "csv": report_files.csv,
        "contact_sheets": report_files.contact_sheets,
        "hidden_rows": batch.hidden_row_count,
    }
    saved_csv, *saved_sheets = (
        ui.SavedResult(Path(name).name, storage.report_directory, io.FolderType.output)
        for name in (report_files.csv, *report_files.contact_sheets)
    )
    summary = f"{headline}\n{format_batch_report(batch.tasks, notes)}\nThe full report is output/{report_files.csv}"
    ui_outputs = {"text": [summary], "tables": [saved_csv], "images": saved_sheets}
    return BatchResults(summary, io.NodeOutput(json.dumps(report, ensure_ascii=False), ui=ui_outputs))


class BatchProgress:
    """Sends a batch's progress to the browser as text, since the node's bar shows the current image's steps."""

    def __init__(self, node_id: str) -> None:
        self.node_id = node_id
        self.last_message_time = self.start_time = time.monotonic()
        self.task_count = self.remaining_count = self.new_count = self.failed_count = 0

    def report_validation(self, done_count: int, total_count: int) -> None:
        if time.monotonic() - self.last_message_time > PROGRESS_INTERVAL_SECONDS:
            self._send_text(f"Checking {done_count:,} of {total_count:,}")

    def report_start(self, tasks: list[Task]) -> None:
        self.task_count, self.remaining_count = len(tasks), sum(task.status == "due" for task in tasks)
        self.start_time = time.monotonic()
        self._send_counts()

    def report_task(self, task: Task) -> None:
        self.remaining_count -= 1
        self.new_count += task.is_new
        self.failed_count += task.status in ("failed", "problem")
        self._send_counts()

    def send_ui_outputs(self, outputs: dict[str, Any]) -> None:
        """Show `outputs` on the node before it has finished."""
        server = PromptServer.instance
        server.send_sync("moss_press.report", {"node": self.node_id, "outputs": outputs}, server.client_id)

    def _send_counts(self) -> None:
        parts = [f"{self.task_count - self.remaining_count:,} of {self.task_count:,} done"]
        if self.failed_count:
            parts.append(f"{self.failed_count:,} failed")
        if self.new_count and self.remaining_count:
            seconds_per_image = (time.monotonic() - self.start_time) / self.new_count
            parts.append(f"about {_format_duration(seconds_per_image * self.remaining_count)} left")
        self._send_text(", ".join(parts))

    def _send_text(self, text: str) -> None:
        throw_exception_if_processing_interrupted()
        self.last_message_time = time.monotonic()
        PromptServer.instance.send_progress_text(text, self.node_id)


def _format_duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds >= 90 else f"{seconds:.0f} s"
