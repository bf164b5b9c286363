"""Everything that code can tell about a request before any model sees it."""

import re
from dataclasses import dataclass, replace
from functools import reduce

from ...errors import LayoutError
from ...styles import join_sentences
from ...text.placeholders import PlaceholderMask
from .canvas import Canvas, choose_canvas
from .description import page_colors, picture_in, subject_of, tidied
from .genres import DESIGN, SCENE, Genre
from .languages import paired
from .lifting import Lifting
from .passages import Line, Passage, Points, Rows, reworded, texts_of
from .quotes import MARK
from .run_in import lone_line_cut_up
from .wording import EXACT_COPY, NO_PICTURE, NO_WORDS, ONLY_THESE_WORDS

MAX_REQUEST = 20_000
MOST_LINES_IN_A_SCENE = 3

_ON_A_THING = re.compile(r"(?i)^an? .{2,80} (?:that says|saying|that reads) |[写印]着")


@dataclass(frozen=True)
class Brief:
    request: str
    description: str  # the request without its copy
    genre: Genre
    passages: list[Passage]
    subject: str  # the user's own words for what it is about, or ""
    picture: str  # and for its main picture, or ""
    colors: list[tuple[str, str]]  # those named for the page, each with its use
    canvas: Canvas
    may_write: bool
    wants_picture: bool

    @property
    def texts(self) -> list[str]:
        return texts_of(self.passages)


def read_brief(request: str, width: int = 0, height: int = 0, may_write: bool = True) -> Brief:
    if len(request) > MAX_REQUEST:
        raise LayoutError(f"The request has {len(request):,} characters and the limit is {MAX_REQUEST:,}. Split it up.")
    placeholders = PlaceholderMask(request)
    lifting, restored = Lifting(placeholders.masked_text), placeholders.unmask_text
    directions, passages = "\n".join(lifting.directions), _with_tables_joined(lifting.passages)
    genre = _genre(lifting.genre, passages, directions)
    if genre.name == "comic":
        passages = _as_panels(passages)
    elif genre is not SCENE:
        passages = lone_line_cut_up(paired(passages, lifting.quoted.masked))
    canvas = choose_canvas(MARK.sub(" ", directions), genre.size, width, height)
    if NO_WORDS.search(directions) and not passages:
        genre = SCENE
    sentences = [placeholders.masked_text] if genre is SCENE else lifting.descriptions
    description = reduce(join_sentences, map(tidied, sentences), "")
    is_closed = bool(
        ONLY_THESE_WORDS.search(directions) or NO_WORDS.search(directions) or EXACT_COPY.search(lifting.quoted.masked)
    )
    subject = "" if is_closed and passages else subject_of(description, genre)
    return Brief(
        request=request,
        description=restored(description),
        genre=genre,
        passages=[reworded(passage, restored) for passage in passages],
        subject=restored(subject),
        picture=restored(picture_in(description)),
        colors=page_colors(description, subject),
        canvas=canvas,
        may_write=may_write and not is_closed,
        wants_picture=not NO_PICTURE.search(directions),
    )


def _genre(named: Genre | None, passages: list[Passage], directions: str) -> Genre:
    genre = named or (DESIGN if passages else SCENE)
    fits_a_scene = len(passages) <= MOST_LINES_IN_A_SCENE and all(isinstance(passage, Line) for passage in passages)
    if not fits_a_scene:
        return DESIGN if genre is SCENE else genre
    # With no kind of design named, words that something "says" are on that thing.
    is_on_a_thing = SCENE.names.search(directions) or _ON_A_THING.search(directions)
    return SCENE if genre is DESIGN and is_on_a_thing else genre


def _with_tables_joined(passages: list[Passage]) -> list[Passage]:
    joined: list[Passage] = []
    for passage in passages:
        last = joined[-1] if joined else None
        if isinstance(passage, Rows) and isinstance(last, Rows) and _same_columns(last, passage):
            joined[-1] = replace(last, rows=last.rows + passage.rows)
        else:
            joined.append(passage)
    return joined


def _same_columns(first: Rows, second: Rows) -> bool:
    return not second.header and max(map(len, first.rows)) == max(map(len, second.rows))


def _as_panels(passages: list[Passage]) -> list[Passage]:
    """In a comic, each line that has no role is spoken in a panel of its own."""
    spoken = [passage for passage in passages if isinstance(passage, Line) and not passage.role]
    if len(spoken) < 2:
        return passages
    return [*(passage for passage in passages if passage not in spoken), Points(tuple(line.text for line in spoken))]
