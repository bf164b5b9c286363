"""A batch's files in the output directory. Images are written atomically, and a replaced image is backed up."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from PIL import Image, PngImagePlugin

from ..document import Document
from ..errors import OutputFileError
from ..finish.finishing import DEFAULT_DPI, save_png
from .file_names import sanitize_file_name
from .records import RECORD_CHUNK, Record, compute_digest, compute_name_digest, compute_pixel_digest

REPORTS_DIRECTORY = "moss_press_runs"
_PNG_TRAILER = b"IEND\xaeB`\x82"


class FileConflictError(OutputFileError):
    """A file that this batch must not replace exists at a task's output path."""

    def __init__(self, file: str, cause: str = "was not saved by this batch, or has been edited") -> None:
        super().__init__(f"{file} {cause}, so it was not replaced. Move it, or change `name`.")


class BatchStorage:
    """Every `file` parameter is a path relative to `output_directory`."""

    def __init__(
        self,
        output_directory: Path,
        table_name: str,
        dpi: int = DEFAULT_DPI,
        chunks: Mapping[str, Any] | None = None,
        sheet_title: str = "",
    ) -> None:
        """`chunks` are added to every PNG. If it is None, the layout chunk is omitted too."""
        self.output_directory, self.dpi, self.chunks = output_directory.resolve(), dpi, chunks
        # Each worksheet is a table of its own. Version 1 records identify only the file.
        self.table_digest = compute_digest(table_name, sheet_title) if sheet_title else compute_digest(table_name)
        self.own_table_digests = {self.table_digest, compute_digest(table_name)}
        # The directory of reports and backups. It is separate, so that the images' directory can be delivered as is.
        self.report_directory = f"{REPORTS_DIRECTORY}/{sanitize_file_name(PurePath(table_name).stem[:50])}"

    def resolve_path(self, file: str) -> Path:
        path = self.output_directory / file
        if not path.parent.resolve().is_relative_to(self.output_directory):
            raise OutputFileError(f"{file} is outside the output directory, through a symbolic link. Change `name`.")
        return path

    def read_record(self, file: str) -> Record | None:
        """Return None if `file` is missing or truncated. Raise FileConflictError if it has no valid record."""
        path = self.resolve_path(file)
        if not os.path.lexists(path):
            return None
        try:
            with path.open("rb") as stream:
                record = Record.model_validate_json(PngImagePlugin.PngImageFile(stream).info[RECORD_CHUNK])
                stream.seek(-len(_PNG_TRAILER), os.SEEK_END)
                return record if stream.read() == _PNG_TRAILER else None
        except (OSError, SyntaxError, KeyError, ValueError):
            raise FileConflictError(file) from None

    def read_unmodified_image(self, file: str, record: Record) -> Image.Image:
        """Raise FileConflictError if `file` has been renamed or edited since `record` was written."""
        with suppress(OSError, SyntaxError), Image.open(self.resolve_path(file)) as image:
            if record.file_digest == compute_name_digest(file) and compute_pixel_digest(image) == record.pixels:
                return image
        raise FileConflictError(file)

    @contextmanager
    def lock_file(self, file: str) -> Iterator[bool]:
        """Yield False if another process holds the lock. The operating system releases the locks of a dead process."""
        from filelock import FileLock, Timeout

        lock = FileLock(self._prepare_path(f"{REPORTS_DIRECTORY}/.locks/{compute_name_digest(file)}"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def save_image(
        self, file: str, image: Image.Image, document: Document, record: Record, previous_record: Record | None
    ) -> None:
        """The caller must hold `lock_file(file)`. An existing file is replaced only if it has `previous_record`."""
        path = self._prepare_path(file)
        temporary_path = path.with_name(f".{path.name}.part")
        temporary_path.unlink(missing_ok=True)
        try:
            with temporary_path.open("xb") as stream:
                chunks = {**(self.chunks or {}), RECORD_CHUNK: record.model_dump()}
                save_png(image, stream, self.dpi, None if self.chunks is None else document, chunks)
                stream.flush()
                os.fsync(stream.fileno())
            if (existing_record := self.read_record(file)) not in (previous_record, None):
                raise FileConflictError(file)
            if path.exists() and not (existing_record and existing_record.pixels == record.pixels):
                backup_prefix = f"{self.report_directory}/replaced/{file.removesuffix('.png')}"
                shutil.copyfile(path, self.create_numbered_file(backup_prefix, ".png"))
            _replace_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def create_numbered_file(self, prefix: str, suffix: str) -> Path:
        """Atomically create the empty file `<prefix>_<number><suffix>`, with the first unused number."""
        for number in count(1):
            path = self._prepare_path(f"{prefix}_{number:03}{suffix}")
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        return path

    def _prepare_path(self, file: str) -> Path:
        """Resolve `file` and create its parent directories."""
        path = self.resolve_path(file)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise OutputFileError(
                f"The directory for {file} cannot be created, because a file has its name. Move it, or change `name`."
            ) from None
        return path


def _replace_file(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:  # Windows does not replace a file that is open
        raise OutputFileError(f"{target.name} is open in another program, or is read-only. Close it.") from None
