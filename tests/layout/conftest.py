import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

PUBLISHED_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def published_layouts():
    """Third-party layouts, which are not in the repository, as tuples of name, prompt text, size and optional draft."""
    if not PUBLISHED_DIRECTORY.is_dir():
        pytest.skip("the published layouts are not beside this checkout")
    layouts = []
    for path in sorted((PUBLISHED_DIRECTORY / "layouts").glob("*.json")):
        size = tuple(map(int, path.stem.rsplit("_", 1)[1].split("x")))
        draft_path = PUBLISHED_DIRECTORY / "drafts" / path.name
        layouts.append(
            (
                path.stem,
                path.read_text("utf-8"),
                size,
                json.loads(draft_path.read_bytes()) if draft_path.exists() else None,
            )
        )
    assert layouts
    return layouts
