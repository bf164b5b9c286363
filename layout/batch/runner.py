"""Samples, proofreads, repairs and saves the image of each task whose status is "due"."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from PIL import Image

from ..arrange.arrangement import Arrangement
from ..finish.finishing import finish
from ..proof.ocr import Ocr
from ..proof.report import format_findings
from ..repair.crops import Patch
from ..repair.mending import Policy, RepairResult, RepairSession
from ..repair.scoring import count_errors
from .records import Record, compute_content_digest, compute_name_digest, compute_pixel_digest, derive_seed
from .resume import ResumeState
from .tasks import Task

GROUP_SIZE = 32  # tasks whose prompts are encoded together: at most 2 GB of conditioning, and typically 200 MB


class ImageGenerator(Protocol):
    """The image model. It caches the prompts that it encodes, so each group of tasks uses a new instance."""

    def encode_prompts(self, arrangements: Sequence[Arrangement]) -> None: ...

    def generate_image(self, arrangement: Arrangement, seed: int) -> Image.Image: ...

    def __call__(self, patches: Sequence[Patch]) -> list[Image.Image]: ...


@dataclass
class _ActiveTask:
    """A task whose output file is locked, with its rendering state."""

    task: Task
    arrangement: Arrangement
    content_digest: str
    previous_record: Record | None  # of the existing output file
    repair_session: RepairSession | None = None  # while the image awaits repair

    @property
    def patches(self) -> Sequence[Patch]:
        return self.repair_session.patches if self.repair_session else ()

    @property
    def failed_record(self) -> Record | None:
        """The record of the previous attempt at the same content, if that failed its proof."""
        return self.task.record if self.task.record and self.task.record.outcome == "failed" else None

    @property
    def seed(self) -> int:
        """A retry derives a new seed, because the same seed would reproduce the failure."""
        return derive_seed(self.task.seed, self.failed_record.tries) if self.failed_record else self.task.seed


@dataclass
class BatchRunner:
    resume_state: ResumeState
    create_generator: Callable[[], ImageGenerator]
    ocr: Ocr | None  # None disables proofreading and repair
    policy: Policy
    on_done: Callable[[Task], None]  # called once for each task that was due, whatever its final status
    overlaps_sampling: bool = False  # proof and save each image while the next is sampled, which suits a GPU

    def run_tasks(self, tasks: Sequence[Task]) -> None:
        due_tasks = iter([task for task in tasks if task.status == "due"])
        while True:
            with ExitStack() as group_locks:
                if not (group := list(islice(self._lock_tasks(due_tasks, group_locks), GROUP_SIZE))):
                    return
                self._render_group(group)

    def _lock_tasks(self, tasks: Iterator[Task], group_locks: ExitStack) -> Iterator[_ActiveTask]:
        """Yield each task that is still due after its file is locked, and add its lock to `group_locks`."""
        for task in tasks:
            with ExitStack() as lock:
                if not lock.enter_context(self.resume_state.storage.lock_file(task.file)):
                    task.status, task.details = "busy", ("Another server is printing it.",)
                active = self._activate_task(task) if task.status == "due" else None
                if active:
                    group_locks.push(lock.pop_all())
            if active:
                yield active
            else:
                self.on_done(task)

    def _activate_task(self, task: Task) -> _ActiveTask | None:
        previous_record = self.resume_state.update_status(task)  # another server may have saved the image by now
        with task.capture_errors():
            if task.status == "due":
                arrangement = self.resume_state.arrange_task(task)
                content_digest = compute_content_digest(arrangement, task.seed, self.resume_state.find_file)
                return _ActiveTask(task, arrangement, content_digest, previous_record)
        return None

    def _render_group(self, group: list[_ActiveTask]) -> None:
        """The group's repairs advance together, so that the text encoder is loaded once for each attempt."""
        generator = self.create_generator()
        generator.encode_prompts([active.arrangement for active in group])
        unfinished = self._process_tasks(
            group, lambda active: generator.generate_image(active.arrangement, active.seed), self._proofread_image
        )
        while unfinished:
            generator.encode_prompts([patch.arrangement for active in unfinished for patch in active.patches])
            unfinished = self._process_tasks(unfinished, lambda active: generator(active.patches), self._apply_patches)

    def _process_tasks[Result](
        self,
        group: list[_ActiveTask],
        sample_task: Callable[[_ActiveTask], Result],
        process_result: Callable[[_ActiveTask, Result], None],
    ) -> list[_ActiveTask]:
        """Call `sample_task` in this thread and `process_result` in a worker. Return the tasks that have patches.

        At most one result is unprocessed while the model runs, and it is still saved if sampling is cancelled.
        """
        pending: list[tuple[_ActiveTask, Future[None]]] = []

        def wait_for_worker() -> None:
            while pending:
                active, future = pending.pop()
                future.result()
                if not active.patches:
                    self.on_done(active.task)

        with ThreadPoolExecutor(1, "moss_press_batch") as worker:
            for active in group:
                result = sample_task(active)
                wait_for_worker()
                pending.append((active, worker.submit(process_result, active, result)))
                if not self.overlaps_sampling:
                    wait_for_worker()
            wait_for_worker()
        return [active for active in group if active.patches]

    def _proofread_image(self, active: _ActiveTask, image: Image.Image) -> None:
        if self.ocr is None:
            self._save_image(active, image)
        else:
            policy = replace(self.policy, seed=active.seed + 1)
            self._save_if_repaired(active, RepairSession(image, active.arrangement, self.ocr, policy))

    def _apply_patches(self, active: _ActiveTask, images: list[Image.Image]) -> None:
        assert active.repair_session
        active.repair_session.submit_images(images)
        self._save_if_repaired(active, active.repair_session)

    def _save_if_repaired(self, active: _ActiveTask, session: RepairSession) -> None:
        active.repair_session = session if session.patches else None
        if active.repair_session is None:
            result = session.get_result()
            self._save_image(active, result.picture, result)

    def _save_image(self, active: _ActiveTask, image: Image.Image, result: RepairResult | None = None) -> None:
        """Draw the exact items on `image` and save it. A failed retry keeps the previous image unless it is better."""
        task, storage, failed_record = active.task, self.resume_state.storage, active.failed_record
        notes: Sequence[str] = result.notes if result else ()  # can name font files, so never stored in the record
        with task.capture_errors():
            image = finish(image, active.arrangement, self.resume_state.find_file)
            record = Record(
                file_digest=compute_name_digest(task.file),
                table_digest=storage.table_digest,
                content=active.content_digest,
                recipe=self.resume_state.settings_digest or "",
                pixels=compute_pixel_digest(image),
                outcome="printed",
                seed=active.seed,
            )
            if result:
                _record_repair_result(record, result)
            if failed_record and record.outcome == "failed" and record.wrong >= failed_record.wrong:
                image, record = storage.read_unmodified_image(task.file, failed_record), failed_record.model_copy()
                if failed_record.version == 1:  # its details include notes
                    notes, record.version, record.details = failed_record.details, 2, ()
            record.has_workflow = bool(storage.chunks)
            record.tries = failed_record.tries + 1 if failed_record else 1
            storage.save_image(task.file, image, active.arrangement.document, record, active.previous_record)
            task.apply_record(record)
            task.details, task.is_new = (*task.details, *notes), True


def _record_repair_result(record: Record, result: RepairResult) -> None:
    proof = result.proof
    is_certain = all(item.verdict == "right" for item in proof.items) and not proof.strays
    stray_character_count = sum(len(stray.line.text) for stray in proof.strays if stray.is_sure)
    record.outcome = "failed" if not proof.passed else "passed" if is_certain else "unsure"
    record.wrong = round(sum(count_errors(item) for item in proof.items if item.needs_repair)) + stray_character_count
    record.coverage = round(float(proof.coverage), 4)
    record.repainted = len({region.index for region in result.accepted_regions})
    record.details = tuple(format_findings(proof))
