"""Delimited text, as programs and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.log import VECTORS
from mrfil_ray.data.readers.columns import roles
from mrfil_ray.data.readers.table import from_frame, in_use
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_size
from mrfil_ray.errors import UserError

TITLE_LINES = 100
SAMPLE_LINES = 1000
SEPARATORS = ",;\t| "
NOT_UTF8 = "It is not UTF-8 text. Save it as 'CSV UTF-8'."
NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"


def split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip(" \r\n")], delimiter=separator, skipinitialspace=True), [])


def find_header(lines: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    """The line and separator under which the most columns are recognised."""
    found: list[tuple[tuple[bool, int, int], int, str, list[str]]] = []
    failed, chosen = [], reading.options.columns
    for number, line in enumerate(lines[:TITLE_LINES]):
        wide, most, _ = max((rank for rank, *_ in found), default=(False, 0, 0))
        if wide and len(re.findall(r"\b[^\W\d]", line)) <= most:
            continue  # It has too few words to be a better header.
        for separator in SEPARATORS:
            names = split(line.lstrip("#"), separator)
            try:
                known = len(in_use(roles(names, chosen)))
                found.append(((separator != " ", known, -number), number, separator, names))
            except UserError as error:
                words = sum(name.strip()[:1].isalpha() for name in names)
                failed.append(((separator != " " and len(names) > 1, words, -number), error))
    worst = max(failed, key=lambda failure: failure[0], default=None)
    if found:
        rank, number, separator, names = max(found, key=lambda candidate: candidate[0])
        # A word in a title is no header, if a wider line failed to be one.
        if rank[0] or worst is None or not worst[0][0]:
            return number, separator, names
    if worst is None or not any(line.strip() for line in lines):
        raise NoTransitions("It is empty.")
    raise worst[1]


def decimal_mark(columns: dict[str, list[str]], separator: str, first_line: int) -> str:
    """From some cells of each column of numbers. Refused if it may separate thousands instead."""
    cells = [cell.strip() for column in columns.values() for cell in column]
    sample = " ".join(cells)
    mark = "," if len(re.findall(r"\d,\d", sample)) > sample.count(".") else "."
    thousands = re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+")
    if (mark == "," or separator == ";") and all(
        thousands.fullmatch(c) for c in cells if mark in c
    ):
        for name, column in columns.items():
            # Whatever writes 900 without a point would write 1.020 as 1.02.
            odd = [i for i, c in enumerate(column) if mark in c and (mark == "," or c[-1] == "0")]
            if odd and (mark == "," or any(cell.isdigit() for cell in column)):
                raise UserError(
                    f"line {first_line + odd[0]}: '{name}' is '{column[odd[0]]}', where '{mark}' "
                    "may separate thousands or decimals. Save it without thousands separators, "
                    "and with another number of decimals than three."
                )
    return mark


def holds_units(rows: list[list[str]], columns: list[int]) -> bool:
    """Whether the first row has a word, such as rad, wherever the second has a number."""
    if len(rows) < 2 or min(len(rows[0]), len(rows[1])) <= max(columns):
        return False
    words, values = ([row[i].strip() for i in columns] for row in rows[:2])
    if not any(words) or any(re.search(r"^\W?\d|^#|^n/?an?$|^null$|inf", w.lower()) for w in words):
        return False
    return all(re.fullmatch(NUMBER, value) for value in values)


def cut_short(last: list[str], rows: Sequence[list[str]], used: list[int]) -> bool:
    """Whether a last line that has no line end is less than any line before it."""
    alike = [row[-1].strip() for row in rows if len(row) == len(last)]
    if not alike:
        return bool(rows)
    cell, alike = last[-1].strip(), [cell for cell in alike if cell]
    if len(last) - 1 not in used or not cell or not alike:
        return False
    if not all(re.fullmatch(NUMBER, other) for other in alike):
        return cell not in alike and any(other.startswith(cell) for other in alike)

    def decimals(number: str) -> int:
        return len(re.split("[.,]", number + ".")[1])

    fixed = {decimals(other) for other in alike}
    short = len(alike) >= 10 and len(fixed) == 1 and decimals(cell) < min(fixed)
    return short or not re.fullmatch(NUMBER, cell) or cell[-1] in ".,"


def read(path: Path, reading: Reading) -> Demonstrations:
    check_size(path.stat().st_size)
    raw = path.read_bytes().rstrip(b"\0")  # A loss of power leaves zeros.
    lines = list(islice(as_text(raw), TITLE_LINES + SAMPLE_LINES))
    if lines and "\0" in lines[0]:
        raise UserError(NOT_UTF8)
    foreign = any("\N{REPLACEMENT CHARACTER}" in line for line in lines)
    try:
        demos = from_text(raw, lines, reading)
    except UserError as error:
        raise UserError(f"{NOT_UTF8} {error}") if foreign else error from None
    if foreign:
        reading.say("The text is not UTF-8, so some letters in its names or title were lost.")
    return demos


def as_text(raw: bytes) -> TextIO:
    return io.TextIOWrapper(io.BytesIO(raw), encoding="utf-8-sig", errors="replace")


def table_lines(
    raw: bytes, head: list[str], header: list[str], comment: Callable[[str], bool]
) -> tuple[TextIO, np.ndarray | None]:
    """What follows `head`, without comments and the headers of logs that were appended.

    If there were such headers, each remaining line's number comes with it.
    """
    file = as_text(raw)
    for _ in head:
        file.readline()
    words = header[0].rstrip().encode()
    start = raw.find(words) + len(words)
    if raw.find(b"#", start) < 0 and raw.find(words, start) < 0:
        return file, None
    kept = {
        number: "\n" if comment(line) else line
        for number, line in enumerate(file, len(head) + 1)
        if line.lstrip("\ufeff") not in header
    }
    return as_text("".join(kept.values()).encode()), np.array(list(kept), int)


def from_text(raw: bytes, lines: list[str], reading: Reading) -> Demonstrations:
    """`lines` are the first of `raw`."""
    number, separator, names = find_header(lines, reading)
    first, found = number + 2, roles(names, reading.options.columns)

    def comment(line: str) -> bool:
        """A whole row that starts with #N/A, or with an episode's name such as #3, is none."""
        return line.startswith("#") and len(split(line, separator)) != len(names)

    rows = [[] if comment(line) else split(line, separator) for line in lines[first - 1 :]]
    if holds_units(rows, found["observations"]):
        first, rows = first + 1, rows[1:]
    end = raw.rfind(b"\n") + 1
    end = max(end, raw.rfind(b"\r", end) + 1)
    last, cut = as_text(raw[end:]).read(), False
    if rows and last.strip() and not comment(last):
        before = rows[:-1] if lines[-1] == last else rows
        cells, earlier = split(last, separator), list(filter(None, before))
        if cut := last.count('"') % 2 == 1 or cut_short(cells, earlier, in_use(found)):
            raw, rows = raw[:end], before
    file, numbers = table_lines(raw, lines[: first - 1], lines[number : first - 1], comment)
    decimal = decimal_mark(
        {
            names[i]: [row[i] if i < len(row) else "" for row in rows]
            for role in (*VECTORS, "rewards")
            for i in found.get(role, [])
        },
        separator,
        first,
    )
    try:
        # One spare column shows a row that is too long, which pandas would otherwise shift.
        frame = pd.read_csv(
            file,
            sep=separator,
            names=range(max(len(names), *map(len, rows), 0) + 1),
            decimal="." if decimal == separator else decimal,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = re.sub(r"line (\d+)", lambda m: f"line {int(m[1]) + number + 1}", str(error))
        raise UserError(f"Its rows are ragged: {cause.split('error: ')[-1].strip()}.") from None

    numbers = first + np.arange(len(frame)) if numbers is None else numbers[: len(frame)]
    if (extra := frame.iloc[:, len(names) :].notna().any(axis=1)).any():
        raise UserError(
            f"line {numbers[extra.to_numpy().argmax()]} has more cells than the header. "
            "Is a name missing, or a decimal comma in a comma-separated file?"
        )
    if cut:
        line = numbers[-1] + 1 if len(numbers) else first
        reading.count("Left out last lines that were cut short: {}", 1, f"line {line}")
    frame = frame.iloc[:, : len(names)].set_axis(names, axis=1)
    return from_frame(frame, reading, numbers, decimal, cut)
