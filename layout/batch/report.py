"""The report of a batch: JSON, text, a CSV file and contact sheets."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from ..text.fonts import load_font, select_label_font
from .storage import BatchStorage
from .tasks import STATUSES, Task

MAX_DETAIL_LINES = 40
CSV_COLUMNS = ("row", "file", "format", "status", "new", "seed", "coverage", "repainted", "details")
THUMBNAILS_PER_SHEET, MAX_CONTACT_SHEETS = 100, 10
THUMBNAIL_SIDE, LABEL_HEIGHT, GAP = 240, 40, 10  # px

_STATUS_LABELS = {
    "problem": "with a problem",
    "blocked": "blocked by another file",
    "failed": "failed the proof",
    "unsure": "to check by eye",
    "busy": "on another server",
    "due": "to print",
    "passed": "passed the proof",
    "printed": "not proofread",
}
_ERROR_STATUSES = ("problem", "blocked", "failed")
_FORMULA_START = re.compile(r'(^|;[ "]*)(?=[=+@＝＋＠－-])')
_BACKGROUND_COLOR, _DEFAULT_LABEL_COLOR = "#e6e6e6", "#40444a"
_LABEL_COLORS = {"failed": "#c62828", "unsure": "#a66300", "passed": "#2e7d32"}


class ReportFiles(NamedTuple):
    """Paths relative to the output directory."""

    csv: str
    contact_sheets: list[str]


def create_batch_report(tasks: Sequence[Task], notes: Sequence[str]) -> dict[str, Any]:
    return {
        "passed": not any(task.status in _ERROR_STATUSES for task in tasks),
        "new": sum(task.is_new for task in tasks),
        "counts": _count_statuses(tasks),
        "notes": list(notes),
        "pictures": list(map(_create_entry, tasks)),
    }


def _sort_by_severity(tasks: Sequence[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: STATUSES.index(task.status))


def _count_statuses(tasks: Sequence[Task]) -> dict[str, int]:
    counts = Counter(task.status for task in tasks)
    return {status: counts[status] for status in STATUSES}


def _create_entry(task: Task) -> dict[str, Any]:
    record = task.record
    return {
        "row": task.row,
        "file": task.file,
        "format": task.size.key,
        "status": task.status,
        "new": task.is_new,
        "seed": record.seed if record else task.seed if task.file else None,
        "coverage": record.coverage if record else None,
        "repainted": record.repainted if record else None,
        "details": list(task.details),
    }


def describe_private_metadata(tasks: Sequence[Task]) -> list[str]:
    """Return a note on existing PNGs that hold a workflow or the table's name, if any. They are never rewritten."""
    files = [task.file for task in tasks if task.record and task.record.has_private_metadata]
    if not files:
        return []
    return [
        f"Existing PNGs that hold a workflow or the table's name: {len(files):,}, such as {files[0]}. "
        "Before delivery, delete them and run again."
    ]


def format_batch_report(tasks: Sequence[Task], notes: Sequence[str] = ()) -> str:
    counts = _count_statuses(tasks)
    summary = ", ".join(f"{count:,} {_STATUS_LABELS[status]}" for status, count in counts.items() if count)
    has_several_formats = len({task.size for task in tasks}) > 1
    formats_by_detail: dict[tuple[int, str], list[str]] = {}  # a detail that a row's formats share is listed once
    for task in _sort_by_severity(tasks):
        for detail in task.details if task.status in (*_ERROR_STATUSES, "unsure") else ():
            formats_by_detail.setdefault((task.row, detail), []).append(task.size.key)
    lines = [
        f"Row {row}{f' ({formats[0]})' if has_several_formats and len(formats) == 1 else ''}: {detail}"
        for (row, detail), formats in formats_by_detail.items()
    ]
    if len(lines) > MAX_DETAIL_LINES:
        lines[MAX_DETAIL_LINES:] = [f"And {len(lines) - MAX_DETAIL_LINES:,} more."]
    return "\n".join([f"{len(tasks):,} picture{'s' * (len(tasks) != 1)}: {summary}.", *lines, *notes])


def write_report_files(tasks: Sequence[Task], storage: BatchStorage, with_contact_sheets: bool = True) -> ReportFiles:
    directory, sheet_files = storage.report_directory, []
    csv_path = storage.create_numbered_file(f"{directory}/report", ".csv")
    write_csv(tasks, csv_path)
    for contact_sheet in draw_contact_sheets(tasks, storage) if with_contact_sheets else ():
        path = storage.create_numbered_file(f"{directory}/{csv_path.stem}_sheet", ".jpg")
        contact_sheet.save(path, quality=85)
        sheet_files.append(f"{directory}/{path.name}")
    return ReportFiles(f"{directory}/{csv_path.name}", sheet_files)


def write_csv(tasks: Sequence[Task], path: Path) -> None:
    # Without the BOM, Excel reads UTF-8 as the system's code page.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(CSV_COLUMNS)
        for task in _sort_by_severity(tasks):
            entry = _create_entry(task) | {"new": "yes" if task.is_new else "no", "details": " ".join(task.details)}
            writer.writerow(_escape_formulas(entry[column]) for column in CSV_COLUMNS)


def _escape_formulas(cell: Any) -> Any:
    """Also escape after a semicolon, where Excel in some locales splits the line regardless of quotation marks."""
    return _FORMULA_START.sub(r"\1'", " ".join(cell.split())) if isinstance(cell, str) else cell


def draw_contact_sheets(tasks: Sequence[Task], storage: BatchStorage) -> Iterator[Image.Image]:
    saved_tasks = [task for task in _sort_by_severity(tasks) if task.record]
    for sheet_tasks in batched(saved_tasks[: THUMBNAILS_PER_SHEET * MAX_CONTACT_SHEETS], THUMBNAILS_PER_SHEET):
        yield _draw_contact_sheet(sheet_tasks, storage)


def _draw_contact_sheet(tasks: Sequence[Task], storage: BatchStorage) -> Image.Image:
    width, height = (max(round(THUMBNAIL_SIDE * task.size[axis] / max(task.size)) for task in tasks) for axis in (0, 1))
    width = max(width, THUMBNAIL_SIDE * 2 // 3)  # the minimum width of a label
    column_count = math.ceil(math.sqrt(len(tasks)))
    row_count = math.ceil(len(tasks) / column_count)
    stride_x, stride_y = width + GAP, height + LABEL_HEIGHT + GAP
    contact_sheet = Image.new("RGB", (column_count * stride_x + GAP, row_count * stride_y + GAP), _BACKGROUND_COLOR)

    def load_thumbnail(task: Task) -> Image.Image:
        try:
            with Image.open(storage.resolve_path(task.file)) as image:
                image.thumbnail((width, max(height, 1)), Image.Resampling.BILINEAR)
                return image.convert("RGB")
        except OSError:  # the file was moved or deleted during the batch
            return Image.new("RGB", (1, 1), _BACKGROUND_COLOR)

    with ThreadPoolExecutor(4) as pool:  # Pillow decodes without the GIL
        for index, (task, thumbnail) in enumerate(zip(tasks, pool.map(load_thumbnail, tasks), strict=True)):
            left, top = GAP + index % column_count * stride_x, GAP + index // column_count * stride_y
            contact_sheet.paste(thumbnail, (left + (width - thumbnail.width) // 2, top + height - thumbnail.height))
            contact_sheet.paste(_draw_label(task, width), (left, top + height))
    return contact_sheet


def _draw_label(task: Task, width: int) -> Image.Image:
    name = PurePath(task.file).stem
    font = load_font(select_label_font(name), 14)
    label = Image.new("RGB", (width, LABEL_HEIGHT), _LABEL_COLORS.get(task.status, _DEFAULT_LABEL_COLOR))
    draw = ImageDraw.Draw(label)
    draw.text((6, 16), f"Row {task.row}: {task.status}", "white", font, "ls")
    draw.text((6, 33), name, "white", font, "ls")
    return label
