"""Chooses each token so that the reply follows a JSON Schema."""

from collections import defaultdict
from typing import Any

import comfy.model_management as management
import llguidance
import numpy as np
import torch

TEMPERATURE, TOP_K, TOP_P = 0.7, 40, 0.95
# Small models fall into loops. A token that would repeat a run of this length is made less likely.
LOOP_LENGTH, LOOP_PENALTY = 4, 5.0
COMPACT = {"whitespace_flexible": False, "item_separator": ",", "key_separator": ":"}


class ConstrainedDecoder:
    """One reply. It samples on the CPU from a generator of its own, so a seed always gives the same tokens."""

    def __init__(self, tokenizer: llguidance.LLTokenizer, schema: dict[str, Any] | None, seed: int) -> None:
        self.tokenizer = tokenizer
        self.generator = torch.Generator().manual_seed(seed % 2**64)
        self.tokens: list[int] = []
        self.is_finished = False
        self.followers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        self.matcher = None
        if schema is not None:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=COMPACT)  # type: ignore[arg-type]
            self.matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)

    def choose_token(self, logits: torch.Tensor) -> int:
        """`logits` is [vocabulary]. The end-of-text token is returned once the JSON is complete."""
        management.throw_exception_if_processing_interrupted()
        if self.matcher and self.matcher.is_error():
            raise ValueError(f"The writer's tokenizer cannot spell the plan ({self.matcher.get_error()[:200]}).")
        token = self.tokenizer.eos_token if self.matcher and self.matcher.is_stopped() else self._sample_token(logits)
        self.is_finished = token in self.tokenizer.eos_tokens
        if not self.is_finished:
            self.followers[self._get_last_ngram()].append(token)
            self.tokens.append(token)
            if self.matcher:
                self.matcher.consume_token(token)
        return token

    def _get_last_ngram(self) -> tuple[int, ...]:
        return tuple(self.tokens[1 - LOOP_LENGTH :])

    def _sample_token(self, logits: torch.Tensor) -> int:
        scores = logits[: self.tokenizer.vocab_size].to("cpu", torch.float32, copy=True)
        if scores.isnan().any():
            raise ValueError("The writer's model gives no numbers (NaN). Its file may be damaged; try another writer.")
        if self.matcher:
            scores[self.followers[self._get_last_ngram()]] -= LOOP_PENALTY
            bits = np.unpackbits(np.frombuffer(self.matcher.compute_bitmask(), np.uint8), bitorder="little")
            scores.masked_fill_(torch.from_numpy(bits[: len(scores)] == 0), -torch.inf)
        best, tokens = scores.topk(TOP_K)
        probabilities = (best / TEMPERATURE).softmax(0)
        probabilities[probabilities.cumsum(0) - probabilities > TOP_P] = 0
        return int(tokens[torch.multinomial(probabilities, 1, generator=self.generator)])

    def get_reply(self) -> tuple[str, int, bool]:
        """Its text, its length in tokens, and whether it was cut off."""
        return self.tokenizer.decode_str(self.tokens), len(self.tokens), not self.is_finished
