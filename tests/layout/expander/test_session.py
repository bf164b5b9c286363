import pytest

from comfyui_moss_press.layout.expander.llm import LlmError
from support.llm import ScriptedLlmBackend

REQUEST = 'poster "Tides"'


@pytest.mark.parametrize(
    "reply",
    [
        '<think>Perhaps {"look": "A decoy."}</think>\nANSWER',
        'Perhaps {"look": "A decoy."}</think>ANSWER',
        "Here is the plan:\n```json\nANSWER\n```\nEnjoy!",
    ],
)
def test_a_closed_think_block_and_surrounding_prose_are_stripped(expand_with_report, reply):
    document, report = expand_with_report(REQUEST, ScriptedLlmBackend(reply))
    assert report["calls"] == 1 and document.summary.caption.endswith("Soft grain and matte ink.")


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("<think>Let me try ANSWER", "still thinking"),
        ("<think>Hm.</think>", "no answer"),
        ("", "no answer"),
        ("I cannot help with that.", "not one complete JSON object"),
        ('{"look": "Matte", "colors": {"page": "na', "not one complete JSON object"),
        ('{"look": "Matte"}', "lacks picture"),
        ({"arrangement": "spiral"}, "must be one of"),
        ({"look": ["a"]}, "must be a string"),
        ({"lines": "words"}, "must be a list"),
        (('{"look": "Mat', 2048, True), "cut off"),
    ],
)
def test_an_invalid_reply_is_retried_and_then_raises(expand_with_report, reply, problem):
    recovering_backend = ScriptedLlmBackend(reply, {})
    assert expand_with_report(REQUEST, recovering_backend).report["calls"] == 2
    assert problem in recovering_backend.requests[1]["messages"][-1]["content"]
    failing_backend = ScriptedLlmBackend(reply)
    with pytest.raises(LlmError, match=f"3 attempts.*{problem}"):
        expand_with_report(REQUEST, failing_backend)
    assert len({request["seed"] for request in failing_backend.requests}) == 3


def test_a_truncated_reply_doubles_the_token_limit(run_expander):
    llm_backend = ScriptedLlmBackend(("", 2048, True), ("", 4096, True), {})
    run_expander(REQUEST, llm_backend)
    assert [request["max_tokens"] for request in llm_backend.requests] == [2048, 4096, 8192]


def test_a_users_text_is_not_a_template(run_expander):
    llm_backend = ScriptedLlmBackend()
    run_expander('poster "$copy ${keys} {0}", $genre style', llm_backend)
    task = llm_backend.requests[0]["messages"][-1]["content"]
    assert "$copy ${keys} {0}" in task and "$genre style" in task
