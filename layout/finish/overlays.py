"""Renders logos, photos and QR codes as RGBA overlays."""

import io
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from ..colors import Rgb, compute_brightness
from ..errors import LayoutError
from ..files import FileVersion, get_file_version, open_image

MAX_CACHED_PIXELS = 4_000_000  # the cache outlives the execution, so a print-sized overlay is not cached
QUIET_ZONE = 4  # modules of white around a QR code, as its standard requires
MIN_MODULE_SIZE = 2  # pixels
MAX_QR_BRIGHTNESS = 0.5
_QR_ALPHANUMERIC = re.compile(r"[0-9A-Z $%*+./:-]+")

OverlayRenderer = Callable[[], Image.Image]  # lazy, since a batch validates thousands of overlays before it draws any


def prepare_image_overlay(path: Path, size: tuple[int, int], is_cover: bool) -> OverlayRenderer:
    """Validate the header of `path`. The overlay is cropped to `size` if `is_cover`, and otherwise fits inside it."""
    with open_image(path):
        if size[0] * size[1] > MAX_CACHED_PIXELS:
            return lambda: _load_image(path, size, is_cover)
        return lambda: _load_cached_image(path, size, is_cover, get_file_version(path))


@lru_cache(maxsize=4)  # a batch draws the same logo on every image
def _load_cached_image(path: Path, size: tuple[int, int], is_cover: bool, _version: FileVersion) -> Image.Image:
    return _load_image(path, size, is_cover)


def _load_image(path: Path, size: tuple[int, int], is_cover: bool) -> Image.Image:
    with open_image(path) as source:
        source.draft(None, (2 * max(size),) * 2)  # a JPEG can be decoded at a fraction of its size
        image = _convert_to_srgb(ImageOps.exif_transpose(source))
    if is_cover:
        return ImageOps.fit(image, size, Image.Resampling.LANCZOS)
    scale = min(size[0] / image.width, size[1] / image.height)
    width, height = (max(round(side * scale), 1) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _convert_to_srgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grayscale, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    rgba = image.convert("RGBA")
    if (profile := image.info.get("icc_profile")) and image.mode in ("RGB", "RGBA", "CMYK"):
        opaque = image if image.mode == "CMYK" else image.convert("RGB")
        srgb = ImageCms.profileToProfile(opaque, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
        assert srgb  # it is None only when converting in place
        srgb.putalpha(rgba.getchannel("A"))
        return srgb
    return rgba


def prepare_qr_overlay(data: str, side: int, color: Rgb) -> OverlayRenderer:
    """Validate a QR code of `side` pixels. It is drawn on white, with an integer module size to stay sharp."""
    if compute_brightness(color) > MAX_QR_BRIGHTNESS:
        raise LayoutError("Its color is too light to scan on white. Choose a darker color.")
    module_count = _count_modules(_create_size_key(data)) + 2 * QUIET_ZONE
    min_side, module_size = module_count * MIN_MODULE_SIZE, side // module_count
    if side < min_side:
        raise LayoutError(
            f"It needs {min_side} px per side to scan and has {side}. Enlarge its box or shorten its data."
        )

    def render_overlay() -> Image.Image:
        mask = Image.fromarray(_encode_qr_matrix(data).repeat(module_size, 0).repeat(module_size, 1))
        overlay = Image.new("RGBA", (side, side), "white")
        overlay.paste((*color, 255), ((side - mask.width) // 2,) * 2, mask)
        return overlay

    return render_overlay


def _create_size_key(data: str) -> str:
    """Return canonical data with the byte count and encoding mode of `data`, which determine the QR code's size."""
    if not data.isascii():
        return "é" + "a" * (len(data.encode()) - 2)
    return ("0" if data.isdigit() else "A" if _QR_ALPHANUMERIC.fullmatch(data) else "a") * len(data)


@lru_cache(maxsize=256)
def _count_modules(data: str) -> int:
    """Return the number of modules per side, without the quiet zone."""
    return len(_encode_qr_matrix(data))


def _encode_qr_matrix(data: str) -> np.ndarray:
    import segno

    mode = None if data.isascii() else "byte"
    try:
        return np.array(segno.make_qr(data, error="m", encoding="utf-8", mode=mode, eci=bool(mode)).matrix, bool)
    except segno.DataOverflowError:
        raise LayoutError(
            f"Its data ({len(data.encode()):,} bytes) is more than a QR code holds. Shorten it."
        ) from None
