"""Generates worst-case inputs from a pattern's parse tree, and measures how matching time grows with their length."""

import random
import time
from collections import deque
from re import _compiler, _parser
from typing import NamedTuple

ALPHABET = "aeA01 \t\n.,:-_/*\"'([{<中é"
SUFFIXES = ("\0", "\n\0", ".,;\n\0")  # these make a match fail at the end of the input
SAMPLE_COUNT = 4
# Small steps come first, so that an exponential pattern is detected while it still terminates.
LENGTHS = (16, 20, 24, 28, 32, 48, 128, 512, 4096)
MIN_SECONDS = 0.003  # shorter durations are too noisy to compare
EARLY_EXIT_SECONDS = 0.05  # replaces MIN_SECONDS below the maximum length, where bounded repeats still grow
LENGTH_RATIO = 16
MAX_TIME_RATIO = 80  # at LENGTH_RATIO, linear growth gives 16 and quadratic growth 256
MEASUREMENT_COUNT = 5


class RepeatedInput(NamedTuple):
    prefix: str
    unit: str
    suffix: str

    def build_text(self, length):
        return self.prefix + self.unit * max(length // len(self.unit), 1) + self.suffix


class InputGenerator:
    def __init__(self, pattern, seed):
        self.rng = random.Random(seed)
        self.tree = _parser.parse(pattern.pattern, pattern.flags)
        self.characters = {}

    def sample_character(self, node):
        if id(node) not in self.characters:
            members = node[1] if node[0] is _parser.IN else []
            candidates = [*ALPHABET, *(chr(value) for kind, value in members if kind is _parser.LITERAL)]
            candidates += [chr(value[0]) for kind, value in members if kind is _parser.RANGE]
            matcher = _compiler.compile(_parser.SubPattern(self.tree.state, [node]))
            self.characters[id(node)] = list(filter(matcher.match, candidates)) or [""]
        return self.rng.choice(self.characters[id(node)])

    def sample_text(self, nodes, prefix, repeats):
        """Return text that `nodes` are likely to match. Append (prefix, unit) to `repeats` for each open repeat."""
        text = ""
        for node in nodes:
            operator, argument = node
            match str(operator):
                case "LITERAL":
                    text += chr(argument)
                case "IN" | "ANY" | "NOT_LITERAL" | "CATEGORY":
                    text += self.sample_character(node)
                case "BRANCH":
                    text += self.rng.choice(
                        [self.sample_text(branch, prefix + text, repeats) for branch in argument[1]]
                    )
                case "SUBPATTERN":
                    text += self.sample_text(argument[-1], prefix + text, repeats)
                case "ATOMIC_GROUP":
                    text += self.sample_text(argument, prefix + text, repeats)
                case "ASSERT" | "ASSERT_NOT":
                    asserted = self.sample_text(argument[1], prefix + text, repeats)
                    text += asserted if operator is _parser.ASSERT and argument[0] < 0 and not text else ""
                case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                    min_count, max_count, body = argument
                    units = [self.sample_text(body, prefix + text, repeats)]
                    if max_count is _parser.MAXREPEAT:
                        units += [self.sample_text(body, "", []) for _ in range(SAMPLE_COUNT)]
                        repeats += [(prefix + text, unit) for unit in units]
                    text += units[0] * max(min_count, self.rng.randint(0, 1))
        return text

    def generate_inputs(self):
        """Repeat each repeat's body (backtracking), and its prefix too (a scan that restarts at every index)."""
        repeats = []
        samples = [self.sample_text(self.tree, "", repeats) for _ in range(SAMPLE_COUNT)]
        if not repeats:
            return []  # every match attempt has a bounded cost
        literals = [character for character in ALPHABET if any(character in sample for sample in samples)]
        pairs = {pair for prefix, unit in repeats for pair in ((prefix, unit), ("", prefix + unit), ("", prefix))}
        pairs |= {pair for prefix, _ in repeats for pair in ((prefix, " "), ("", f"{prefix} "))}
        pairs |= {(self.rng.choice(repeats)[0], unit) for unit in literals}
        pairs |= {("", sample[: self.rng.randint(0, len(sample))]) for sample in samples * SAMPLE_COUNT}
        return [RepeatedInput(prefix, unit, suffix) for prefix, unit in sorted(pairs) if unit for suffix in SUFFIXES]


def measure_seconds(pattern, method, text):
    """CPU time of this thread, which other processes and threads do not add to."""
    start = time.thread_time()
    result = getattr(pattern, method)(text)
    if method == "finditer":
        deque(result, maxlen=0)
    return time.thread_time() - start


def is_superlinear(pattern, method, repeated_input):
    """Noise only adds time, so the verdict requires all MEASUREMENT_COUNT measurements to exceed the limit."""

    def exceeds_limit(length):
        seconds = measure_seconds(pattern, method, repeated_input.build_text(length))
        if seconds < (MIN_SECONDS if length == LENGTHS[-1] else EARLY_EXIT_SECONDS):
            return False
        baseline = repeated_input.build_text(length // LENGTH_RATIO)
        return seconds > MAX_TIME_RATIO * measure_seconds(pattern, method, baseline)

    return any(all(exceeds_limit(length) for _ in range(MEASUREMENT_COUNT)) for length in LENGTHS)


def find_superlinear_input(pattern, method, seed=0):
    inputs = InputGenerator(pattern, seed).generate_inputs()
    return next((candidate for candidate in inputs if is_superlinear(pattern, method, candidate)), None)
