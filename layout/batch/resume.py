"""Compares each task with the record in its existing output file, to decide which images to render."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..arrange.arrangement import Arrangement
from ..arrange.blocks import arrange
from ..files import FindFile
from .records import Record, compute_content_digest
from .storage import BatchStorage, FileConflictError
from .tasks import BatchConfig, Task

_RETRY_REASONS = {"failed": "It failed its proof last time.", "printed": "It has not been proofread."}


@dataclass
class ResumeState:
    config: BatchConfig
    storage: BatchStorage
    find_file: FindFile
    settings_digest: str | None  # of the models and sampler settings; None if no model is connected
    needs_proof: bool
    foreign_table_digests: set[str] = field(default_factory=set)  # tables whose images belong to another batch

    def arrange_task(self, task: Task) -> Arrangement:
        return arrange(self.config.create_document(task.values, task.size))

    def update_statuses(self, tasks: Sequence[Task], on_progress: Callable[[int, int], None]) -> None:
        """Keep `task.status` "due" only if its output is missing, failed its proof or has a stale digest.

        A renamed table continues a batch if at least half of that batch's images have a current content digest.
        """
        match_balances: Counter[str] = Counter()  # current minus stale images, by table digest
        tasks_of_other_tables = []
        for index, task in enumerate(tasks):
            on_progress(index, len(tasks))
            record = self.update_status(task) if task.status == "due" else None
            if record and record.table_digest not in self.storage.own_table_digests:
                match_balances[record.table_digest] += 1 if self._has_current_content(task, record) else -1
                tasks_of_other_tables.append(task)
        self.foreign_table_digests = {digest for digest, balance in match_balances.items() if balance < 0}
        for task in tasks_of_other_tables if self.foreign_table_digests else ():
            self.update_status(task)

    def update_status(self, task: Task) -> Record | None:
        """Set `task.status`, and return the record in the existing file `task.file`, if any."""
        record, task.record = None, None
        with task.capture_errors():
            if record := self.storage.read_record(task.file):
                self._compare_record(task, record)
        return record

    def _has_current_content(self, task: Task, record: Record) -> bool:
        return record.content == compute_content_digest(self.arrange_task(task), task.seed, self.find_file)

    def _compare_record(self, task: Task, record: Record) -> None:
        reason = "It has changed."
        if self._has_current_content(task, record) and self.settings_digest in (None, record.recipe):
            task.apply_record(record)
            if not (self.needs_proof and record.outcome in _RETRY_REASONS):
                return
            reason = _RETRY_REASONS[record.outcome]
        if record.table_digest in self.foreign_table_digests:
            raise FileConflictError(task.file, "was saved by another batch, from another table or sheet")
        self.storage.read_unmodified_image(task.file, record)  # raises if the user has edited the file
        task.status, task.details = "due", (reason,)
