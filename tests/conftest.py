import pytest

from tools.browser import launch_chromium
from tools.comfy_import import import_comfyui
from tools.comfy_server import start_server

import_comfyui()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real ComfyUI. Its console is cp1252, as on Windows, so logging unencodable text fails visibly."""
    arguments = ["--cpu", "--preview-method", "latent2rgb"]
    with start_server(tmp_path_factory.mktemp("comfyui"), arguments, {"PYTHONIOENCODING": "cp1252"}) as comfyui:
        comfyui.timeout = 240
        yield comfyui


@pytest.fixture(scope="module")
def browser():
    """Module scope, because no other event loop can start while Playwright's is running."""
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def counter():
    from support.batches import COUNTER  # needs ComfyUI on sys.path

    return COUNTER


@pytest.fixture(scope="session")
def ocr():
    from comfyui_moss_press.layout.proof.rapid import load_ocr

    return load_ocr(threads=1)
