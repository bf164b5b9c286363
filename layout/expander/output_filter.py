"""Rejects LLM output that must not reach the layout: invented entities, duplicates, fragments and markup."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from ..text.metrics import has_cjk
from .brief.facts import invented_kind
from .brief.genres import genre_named
from .brief.quotes import Quoted
from .brief.wording import LANGUAGE, TWO_LANGUAGES
from .llm.prompts import list_example_sentences
from .llm.schema import TruncatedText

MIN_SIMILARITY = 0.7  # at or above this SequenceMatcher ratio, two texts are duplicates
_SENTENCE = re.compile(r".+?(?:[.!?](?= |$)|[。！？]|$)\s*", re.DOTALL)
_TEXT_INSTRUCTION = re.compile(
    r"(?i)\b(?:that (?:says|reads)|saying|reading:|the (?:words?|slogan|phrase|tagline))\b|写着|字样"
)
_MARKUP = re.compile(r"[{}\[\]<>\\]|\b[ce]\d\d?\b", re.IGNORECASE)


class RejectedText(NamedTuple):
    text: str
    reason: str


def _normalize_text(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _is_similar(first: str, second: str) -> bool:
    matcher = SequenceMatcher(None, first, second)
    return matcher.real_quick_ratio() >= MIN_SIMILARITY and matcher.ratio() >= MIN_SIMILARITY


def _is_prompt_example(text: str) -> bool:
    return any(_is_similar(_normalize_text(text), _normalize_text(sentence)) for sentence in list_example_sentences())


def _split_sentences(caption: str | TruncatedText) -> list[str]:
    """A truncated last sentence is removed. If it is the only sentence, just its last clause or word is removed."""
    if isinstance(caption, str):
        return _SENTENCE.findall(caption)
    sentences = _SENTENCE.findall(caption.text)
    if sentences and sentences[-1].strip()[-1:] not in tuple(".!?。！？"):
        sentences[-1] = "" if len(sentences) > 1 else re.split(r"[,，;][^,，;]*$| \S*$", sentences[0])[0]
    return sentences


class OutputFilter:
    """Collects accepted lines in `generated_texts`, and rejected lines and sentences in `rejected_texts`."""

    def __init__(self, user_input: str, required_texts: list[str], description: str = "") -> None:
        self._user_input = user_input
        self._description = _normalize_text(description)
        self._required_texts = list(map(_normalize_text, required_texts))
        # The allowed values of has_cjk(line). A request that names a language allows both.
        has_language = LANGUAGE.search(user_input) or TWO_LANGUAGES.search(user_input)
        self._allowed_cjk_flags = {True, False} if has_language else set(map(has_cjk, [user_input, *required_texts]))
        self.generated_texts: list[str] = []
        self.rejected_texts: list[RejectedText] = []

    def reject_text(self, text: str, reason: str) -> None:
        self.rejected_texts.append(RejectedText(text, reason))

    def filter_caption(self, caption: str | TruncatedText) -> str:
        """Return `caption` without the sentences that would print text or entities which the user did not supply."""
        accepted_sentences = []
        for sentence in filter(_normalize_text, _split_sentences(caption)):
            if reason := self._find_sentence_fault(sentence):
                self.reject_text(sentence.strip(), reason)
            elif not _MARKUP.search(sentence):
                accepted_sentences.append(sentence)
        return "".join(accepted_sentences).strip()

    def filter_line(self, line: str | TruncatedText, is_heading: bool = False) -> str:
        """Return the text of `line` if it may be printed, or else ""."""
        text = line if isinstance(line, str) else line.text
        if not _normalize_text(text):
            return ""
        if reason := self._find_line_fault(text, is_heading, is_truncated=isinstance(line, TruncatedText)):
            self.reject_text(text, reason)
            return ""
        self.generated_texts.append(text)
        return text

    def _find_sentence_fault(self, sentence: str) -> str | None:
        if entity_kind := invented_kind(sentence, self._user_input):
            return f"an invented {entity_kind} in a caption"
        quotes = Quoted(sentence).quotes
        has_unknown_quote = any(quote.inner not in self._user_input for quote in quotes)
        if has_unknown_quote or (not quotes and _TEXT_INSTRUCTION.search(sentence)):
            return "lettering in a caption"
        if sentence.strip(". ") not in self._user_input and _is_prompt_example(sentence):
            return "copied from the instructions"
        if any(_is_similar(_normalize_text(sentence), required_text) for required_text in self._required_texts):
            return "copy in a caption, where it would be printed twice"
        return None

    def _find_line_fault(self, text: str, is_heading: bool, is_truncated: bool) -> str | None:
        # A price from the request also counts as invented if the model attaches it to other text.
        if text not in self._user_input and (entity_kind := invented_kind(text)):
            return f"an invented {entity_kind}"
        if is_truncated:
            return "cut off"
        normalized = _normalize_text(text)
        is_fragment = len(normalized) < 2 or not (is_heading or has_cjk(text) or " " in text) or text[-1] in ":："
        if _MARKUP.search(text) or is_fragment or _is_prompt_example(text):
            return "not copy"
        if normalized == self._description or (genre_named(text) and _is_similar(normalized, self._description)):
            return "the request repeated"
        if has_cjk(text) not in self._allowed_cjk_flags:
            return "in another language than the request"
        for existing_text in (*self._required_texts, *map(_normalize_text, self.generated_texts)):
            is_substring = normalized in existing_text and not is_heading  # a heading often recurs in its body text
            if is_substring or _is_similar(normalized, existing_text):
                return "a repeat of other copy"
        return None
