"""Creates and validates every task of a batch before sampling starts, and previews one row for the editor."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..arrange.arrangement import Arrangement, PositionedItem
from ..arrange.blocks import arrange
from ..arrange.formats import reformat
from ..document import Document, assign_unique_ids
from ..errors import LayoutError, TableError
from ..files import FindFile
from ..finish.finishing import prepare
from ..geometry import Size
from ..preflight import Finding, TokenCounter, WorkflowContext, run_preflight
from ..preview import create_editor_view
from ..table.cells import Row
from ..table.filling import ColumnMapping, Values, find_column_keys, list_value_keys
from ..table.sheet import Sheet
from .file_names import NamePattern, create_file_key
from .records import derive_seed
from .tasks import BatchConfig, Task

MAX_TASKS = 200_000
MAX_WARNINGS = 20
MAX_LISTED_ROWS = 10
TEXT_FIT_CODES = ("too_dense", "too_small")
MIN_FONT_SIZE_RATIO = 0.75  # of a row's font size to the baseline, for text that is small in the layout itself

ItemKey = tuple[Any, ...]


@dataclass
class ValidatedBatch:
    tasks: list[Task]  # of the rows that `BatchConfig.rows` selects
    notes: list[str]  # warnings, which do not prevent rendering
    hidden_row_count: int  # rows within `rows` that were omitted because the sheet hides them


class RowValidator:
    """Runs the preflight on filled layouts. Errors, and text that a row's values make too small, are problems."""

    def __init__(self, config: BatchConfig, counter: TokenCounter, find_file: FindFile) -> None:
        self.config = BatchConfig(assign_unique_ids(config.document), config.sheet)
        self.counter, self.find_file = counter, find_file
        self.warnings: dict[tuple[Any, ...], str] = {}  # the first message for each code, size and set of items
        self._baseline_font_sizes: dict[Size, dict[ItemKey, float]] = {}

    def find_problems(self, row_number: int, values: Values, size: Size) -> list[str]:
        problems = []
        try:
            arrangement = arrange(self.config.create_document(values, size))
            findings = run_preflight(arrangement, self.counter, WorkflowContext(self.find_file)).findings
            for finding in findings:
                if finding.severity == "error" or self._is_overflow_from_row(finding, arrangement):
                    problems.append(finding.message)
                elif len(self.warnings) < MAX_WARNINGS:
                    key = finding.code, size, *(_get_item_key(arrangement.items[index]) for index in finding.items)
                    self.warnings.setdefault(key, f"From row {row_number}: {finding.message}")
            if not any(finding.severity == "error" for finding in findings):
                prepare(arrangement, self.find_file)
        except LayoutError as error:
            problems.append(str(error))
        return problems

    def _is_overflow_from_row(self, finding: Finding, arrangement: Arrangement) -> bool:
        if finding.code not in TEXT_FIT_CODES:
            return False
        size, item = arrangement.document.size, arrangement.items[finding.items[0]]
        if size not in self._baseline_font_sizes:
            self._baseline_font_sizes[size] = self._measure_baseline_font_sizes(size)
        baseline = self._baseline_font_sizes[size].get(_get_item_key(item))
        return baseline is None or _get_font_size(item) < MIN_FONT_SIZE_RATIO * baseline

    def _measure_baseline_font_sizes(self, size: Size) -> dict[ItemKey, float]:
        """Return the font sizes of the items that are too small even when every value is one character."""
        shortest_values = dict.fromkeys(list_value_keys(self.config.document), "x")
        arrangement = arrange(self.config.create_document(shortest_values, size))
        findings = run_preflight(arrangement, self.counter).findings
        small_items = [arrangement.items[finding.items[0]] for finding in findings if finding.code in TEXT_FIT_CODES]
        return {_get_item_key(item): _get_font_size(item) for item in small_items}


def _get_item_key(item: PositionedItem) -> ItemKey:
    return item.source.id, item.cell


def _get_font_size(item: PositionedItem) -> float:
    return item.setting.font_size if item.setting else 0


def validate_batch(
    config: BatchConfig, counter: TokenCounter, find_file: FindFile, on_progress: Callable[[int, int], None]
) -> ValidatedBatch:
    """Raise LayoutError if the whole batch is invalid, as with an unknown column. A row's errors go in its tasks."""
    sheet = config.sheet
    pattern = NamePattern(config.name, sheet, len(config.sizes))
    included_numbers = {row.number for row in sheet.rows if config.includes_row(row)}
    # An omitted hidden row is never printed by any server, so its file name cannot collide.
    printable_rows = [row for row in sheet.rows if not row.is_hidden or row.number in included_numbers]
    hidden_numbers = [
        row.number for row in sheet.rows if row.number not in included_numbers and config.is_in_range(row)
    ]
    if len(printable_rows) * len(config.sizes) > MAX_TASKS:
        raise TableError(f"A batch is limited to {MAX_TASKS:,} images. Split the table, or list fewer `formats`.")
    all_tasks = list(_create_tasks(config, printable_rows, pattern))
    tasks = [task for task in all_tasks if task.row in included_numbers]
    if not tasks and hidden_numbers:
        raise TableError(f"{sheet.name} has no visible row to print. {_describe_hidden_rows(hidden_numbers)}")
    if not tasks:
        first, last = sheet.rows[0].number, sheet.rows[-1].number
        raise TableError(f'rows is "{config.rows}", and {sheet.name} has rows {first} to {last}.')
    validator = RowValidator(config, counter, find_file)
    for index, task in enumerate(tasks):
        on_progress(index, len(tasks))
        if task.status != "problem" and (problems := validator.find_problems(task.row, task.values, task.size)):
            task.add_problems(*problems)
    _mark_name_collisions(all_tasks)  # includes rows outside `config.rows`, which another server may render
    hidden_notes = [_describe_hidden_rows(hidden_numbers)] if hidden_numbers else []
    return ValidatedBatch(tasks, [*hidden_notes, *sheet.notes, *validator.warnings.values()], len(hidden_numbers))


def _describe_hidden_rows(row_numbers: list[int]) -> str:
    numbers_text = ", ".join(map(str, row_numbers[:MAX_LISTED_ROWS])) + ", …" * (len(row_numbers) > MAX_LISTED_ROWS)
    return (
        f"Omitted {len(row_numbers):,} hidden or filtered row{'s' * (len(row_numbers) != 1)}: {numbers_text}. "
        "To print one, unhide it or list its own number in `rows`."
    )


def _create_tasks(config: BatchConfig, rows: list[Row], pattern: NamePattern) -> Iterator[Task]:
    mapping = ColumnMapping([*list_value_keys(config.document), *pattern.column_placeholders], config.sheet)
    for row in rows:
        values, problems = mapping.read_values(row)
        for size in config.sizes:
            task = Task(row.number, size, values)
            if problems:
                task.add_problems(*problems)
            if all(name in values for name in pattern.column_placeholders):
                task.seed = derive_seed(config.seed, pattern.get_row_identity(values))
                with task.capture_errors():
                    task.file = pattern.format_path(values, size)
            yield task


def _mark_name_collisions(tasks: list[Task]) -> None:
    tasks_by_file: dict[str, list[Task]] = {}
    for task in filter(lambda task: task.file, tasks):
        tasks_by_file.setdefault(create_file_key(task.file), []).append(task)
    for group in tasks_by_file.values():
        for task in group if len(group) > 1 else ():
            other_row = group[1 if task is group[0] else 0].row
            task.add_problems(f"Row {other_row} would also be saved as {task.file}. Add a unique column to `name`.")


def create_row_view(
    document: Document,
    size: tuple[int, int],
    open_sheet: Callable[[frozenset[str]], Sheet],
    row_number: int,
    counter: TokenCounter,
    find_file: FindFile,
) -> dict[str, Any]:
    """Return the editor's view of `document`, filled from the first row at or after `row_number`, or the last row."""
    preview, value_keys = reformat(document, *size), list_value_keys(document)
    navigation: dict[str, Any] = {"number": None, "previous": None, "next": None, "count": 0, "columns": []}
    try:
        sheet = open_sheet(find_column_keys(document))
        # As in a batch, a hidden row is selected only by its own number.
        rows = [row for row in sheet.rows if not row.is_hidden or row.number == row_number] or sheet.rows
        numbers = [row.number for row in rows]
        index = min(bisect_left(numbers, row_number), len(numbers) - 1)
        navigation = dict(zip(("previous", "number", "next"), [None, *numbers, None][index:], strict=False))
        navigation |= {"count": sum(not row.is_hidden for row in rows), "columns": sheet.columns}
        values, problems = ColumnMapping(value_keys, sheet).read_values(rows[index])
        config = BatchConfig(document, sheet)
        preview = config.create_document(values, preview.size)
        if not problems:
            problems = RowValidator(config, counter, find_file).find_problems(numbers[index], values, preview.size)
    except LayoutError as error:
        problems = str(error).splitlines()
    context = WorkflowContext(find_file)
    if problems:  # the view already lists the preflight's findings
        messages = {finding.message for finding in run_preflight(arrange(preview), counter, context).findings}
        problems = [problem for problem in problems if problem not in messages]
    return create_editor_view(preview, counter, context) | {"row": navigation | {"problems": problems}}
