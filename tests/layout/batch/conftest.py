import pytest

from support.batches import BatchWorkspace


@pytest.fixture
def workspace(tmp_path):
    return BatchWorkspace(tmp_path)
