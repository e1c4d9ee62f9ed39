"""Reading lists of utterances: JSON Lines, CSV, TSV and pipe-separated, as people save them."""

import csv
import gzip
import hashlib
import io
import json
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rhythmsplit.audio.reader import AUDIO_SUFFIXES
from rhythmsplit.errors import RhythmSplitError, suggestion
from rhythmsplit.utils.files import check_version, read_text

MANIFEST_VERSION = 1
COLUMNS = {
    "path": "path audio file wav filename file_name filepath file_path audio_path audio_file "
    "audio_filepath wav_path wav_filename",
    "speaker": "speaker voice spk speaker_id spk_id speaker_name client_id",
    "style": "style emotion",
    "text": "text transcript transcription sentence",
    **{name: name for name in ("id", "split", "start_s", "end_s", "loss_weight")},
}
COLUMN_OF = {alias: column for column, aliases in COLUMNS.items() for alias in aliases.split()}
SPLITS = {"train": "train", "training": "train"} | dict.fromkeys(
    ("validation", "valid", "val", "dev", "test"), "validation"
)
DELIMITERS = "|\t;,"
HEADER_SEARCH_LINES = 12
JSON_GAP = re.compile(r"(?:[\s,\x1a]|^(?:#|//).*)*+", re.MULTILINE)  # between two objects


def held_out_rank(key: str, seed: int) -> float:
    """A number in [0, 1) that depends on nothing else, so adding files moves no other file."""
    digest = hashlib.sha256(f"{seed}/{key}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def load_metadata(
    path: str | Path, validation_share: float = 0.0, seed: int = 0
) -> list[dict[str, Any]]:
    """Read a list or a manifest into rows with canonical column names and their `line` number.

    With a `validation_share`, rows that have no `split` get a seeded one.
    """
    path = Path(path)
    text = _text_of(path)
    is_json = text[JSON_GAP.match(text).end() :][:1] in ("{", "[")  # type: ignore[union-attr]
    rows = json_rows(path, text) if is_json else _delimited_rows(path, text)
    checked = [_checked(path, line, row) for line, row in rows]
    if not checked:
        raise RhythmSplitError(f"{path}: the list is empty. Give one recording a line.")
    for row in checked:
        if validation_share and "split" not in row:
            held_out = held_out_rank(row.get("path") or row["id"], seed) < validation_share
            row["split"] = "validation" if held_out else "train"
    return checked


def json_rows(path: Path, text: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each JSON object of a file with its line, be they one a line, indented, or in one array."""
    text = _text_of(path) if text is None else text
    decoder = json.JSONDecoder(object_pairs_hook=_no_repeats)
    position, line = 0, 1
    while (start := JSON_GAP.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, cause = getattr(error, "lineno", line), getattr(error, "msg", str(error)[:60])
            raise _bad(path, where, f"not valid JSON ({cause})", "Correct or remove it.") from None
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise _bad(path, line, "not a JSON object", 'Write {"path": ..., "speaker": ...}.')
            yield line, row
        line += text.count("\n", start, position)


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if any(values[key] != value for key, value in pairs if value == value):
        raise ValueError("a key is repeated")
    return values


def _text_of(path: Path) -> str:
    if path.suffix != ".gz":
        return read_text(path)
    try:
        return gzip.decompress(path.read_bytes()).decode("utf-8-sig")
    except (OSError, EOFError, ValueError, zlib.error):
        raise RhythmSplitError(f"{path}: not readable as gzipped text. Copy it again.") from None


def _bad(path: Path, line: int, cause: str, cure: str) -> RhythmSplitError:
    return RhythmSplitError(f"{path}, line {line}: {cause}. {cure}")


def _column(name: str) -> str:
    plain = re.sub(r"[\s-]+", "_", name.strip().strip('"#*:').strip().lower())
    return COLUMN_OF.get(plain, plain)


def _is_audio(cell: str) -> bool:
    return Path(cell.strip().strip('"')).suffix.lower() in AUDIO_SUFFIXES


def _uses_quotes(text: str, delimiter: str) -> bool:
    """Whether quotes wrap a path, or a cell that could not be written without them."""
    mark = re.escape(delimiter)
    path = r'^"[^"\n]*\.\w{2,4}"'
    awkward_cell = rf'{mark}"[^"]*[{mark}\n][^"]*"(?:{mark}|$)'

    def spans_rows(quoted: str) -> bool:
        return "\n" in quoted and any(map(_is_audio, re.split(rf"[{mark}\n]", quoted)))

    return not all(map(spans_rows, re.findall(f"{path}|{awkward_cell}", text, re.MULTILINE)))


def _cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Quotes group cells in a CSV. In a pipe or tab list they are usually text."""
    if delimiter in "|\t" and not _uses_quotes(text, delimiter):
        rows = ((n, line.split(delimiter)) for n, line in enumerate(text.split("\n"), start=1))
    else:
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False
        )
        rows = ((reader.line_num, cells) for cells in reader)
    for line, cells in rows:
        cells = [cell.strip().strip("\x1a") for cell in cells]
        if any(cells):
            yield line, cells


def _delimited_rows(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    delimiter, header_line, names = _find_header(path, text)
    try:
        rows = [(line, cells) for line, cells in _cells(text, delimiter) if line > header_line]
    except csv.Error as error:
        raise RhythmSplitError(f"{path}: not valid CSV ({error}). Check its quotes.") from None
    rows = [(n, cells) for n, cells in rows if _is_audio(cells[0]) or not cells[0].startswith("#")]
    names = names or _guess_columns([cells for _, cells in rows])
    for line, cells in rows:
        if list(map(_column, cells)) == names:
            continue  # the header again, as in two lists joined end to end
        if any(cells[len(names) :]):
            cure = f"Put quotes round a cell that holds {delimiter!r}, or add a header line."
            raise _bad(path, line, f"{len(cells)} cells for {len(names)} columns", cure)
        if any("\n" in cell and any(map(_is_audio, re.split(r"[\n,;]", cell))) for cell in cells):
            raise _bad(path, line, "a quote left open swallows other rows", "Close it.")
        yield line, dict(zip(names, cells + [""] * len(names), strict=False))


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and columns. A title may precede it; it may be absent."""
    lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip()]
    for number, line in lines[:HEADER_SEARCH_LINES]:
        for delimiter in DELIMITERS:
            cells = line.split(delimiter)
            names = [_column(cell) for cell in cells]
            if "path" in names and not any(map(_is_audio, cells)):
                if repeated := {
                    name for name in names if name in COLUMNS and names.count(name) > 1
                }:
                    raise _bad(path, number, f"two columns mean {min(repeated)}", "Remove one.")
                _check_near_misses(path, number, names)
                return delimiter, number, names
        for delimiter in sorted(DELIMITERS, key=lambda mark: (line + mark).index(mark)):
            first, *others = line.split(delimiter)
            if _is_audio(first) and (others or "|" not in line):
                if any(delimiter in above for n, above in lines if n < number and above[0] != "#"):
                    break
                return delimiter, number - 1, []
    raise RhythmSplitError(
        f"{path}: no column of audio paths. Add a header line such as path,speaker,text."
    )


def _check_near_misses(path: Path, line: int, names: list[str]) -> None:
    """A misspelt speaker column would otherwise give every clip its folder's name, silently."""
    if "speaker" not in names:
        for name in set(names) - set(COLUMNS):
            if hint := suggestion(name, ["speaker"]):
                raise _bad(path, line, f"unknown column {name!r}", hint.strip())


def _guess_columns(rows: list[list[str]]) -> list[str]:
    """path|speaker|text, or path|text|speaker as Tacotron's lists have it: sentences are longer."""
    width = min(3, max((len(cells) for cells in rows), default=1))
    words = [
        sum(len(cells[column].split()) for cells in rows if column < len(cells)) / len(rows)
        for column in range(1, width)
    ]
    others = ["speaker"]
    if words and (max(words) > 2 or len(words) > 1):
        others.insert(len(words) - 1 - words[::-1].index(max(words)), "text")
    return ["path", *others][:width]


def _checked(path: Path, line: int, raw: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {"line": line}
    if "version" in raw and "digest" in raw:
        check_version(path, raw, MANIFEST_VERSION, "manifest", "Delete it to have it made again.")
    for key, value in raw.items():
        column = _column(key)
        if column == "speaker" and not str(value if value is not None else "").strip():
            raise _bad(path, line, "the speaker is empty", "Name one.")
        if column not in COLUMNS:
            row.setdefault(column, value)
        elif isinstance(value, dict | list | bool):
            raise _bad(path, line, f"{key} is not text or a number", "Write a plain value.")
        elif value is not None and (cell := str(value).replace("\u00a0", " ").strip()):
            row[column] = _typed(path, line, column, cell)
    if "path" not in row and "id" not in row:
        raise _bad(path, line, "no audio path", "Give a 'path', or remove the line.")
    if "speaker" not in row:
        _check_near_misses(path, line, list(row))
    return row


def _typed(path: Path, line: int, column: str, cell: str) -> str | float:
    if column == "split":
        if cell.lower() not in SPLITS:
            raise _bad(path, line, f"unknown split {cell!r}", "Write train or validation.")
        return SPLITS[cell.lower()]
    if column in ("start_s", "end_s", "loss_weight"):
        cell = unicodedata.normalize("NFKC", cell)
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise _bad(path, line, f"{column} {cell!r} is ambiguous", "Use a decimal point.")
        if not re.fullmatch(r"\+?(\d{1,9}[.,]?\d*|[.,]\d+)([eE][+-]?0?\d)?", cell):
            raise _bad(path, line, f"{column} {cell!r} is not a number of 0 or more", "Correct it.")
        return float(cell.replace(",", "."))
    if "\0" in cell or (column != "text" and "\n" in cell):
        raise _bad(path, line, f"{column} holds a control character", "Remove it.")
    return cell
