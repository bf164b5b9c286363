from typing import NamedTuple

import pytest

from comfyui_moss_press.layout.document import Document
from comfyui_moss_press.layout.expander.report import create_report
from support.llm import chat_server, run_expander  # noqa: F401


class ExpansionOutput(NamedTuple):
    document: Document
    report: dict


@pytest.fixture(scope="session")
def expand_with_report(run_expander):  # noqa: F811
    def create_output(*arguments, **options):
        expansion = run_expander(*arguments, **options)
        return ExpansionOutput(expansion.document, create_report(expansion, "test"))

    return create_output
