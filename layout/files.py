"""The input files that a layout refers to: their lookup, cache versions and image headers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from PIL import ExifTags, Image, ImageCms

from .errors import LayoutError
from .geometry import Size

MAX_MEGAPIXELS = 150
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP")

FileVersion = tuple[int, int]  # modification time and size
FindFile = Callable[[str], Path]  # raises LayoutError if the file name is not allowed or does not exist


def get_file_version(path: Path) -> FileVersion:
    stat = path.stat()
    return stat.st_mtime_ns, stat.st_size


def read_image_size(path: Path) -> Size:
    """Return the size after EXIF rotation."""
    return _read_image_size(path, get_file_version(path))


@lru_cache(maxsize=256)
def _read_image_size(path: Path, _version: FileVersion) -> Size:
    with open_image(path) as image:
        # The base class reads only the header; the PNG plugin would decode the pixels to reach trailing chunks.
        is_transposed = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return Size(image.height, image.width) if is_transposed else Size(*image.size)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise LayoutError(f"{path.name} has more than {MAX_MEGAPIXELS} megapixels. Reduce its size.") from None
    except (OSError, SyntaxError, ImageCms.PyCMSError):
        raise LayoutError(
            f"{path.name} is damaged, or is not one of {', '.join(IMAGE_FORMATS)}. Export it as a PNG."
        ) from None
