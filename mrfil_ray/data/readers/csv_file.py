"""Delimited text, as programs and spreadsheets save it."""

import csv
import re
from itertools import islice
from pathlib import Path

import pandas as pd

from mrfil_ray.data.assemble import check_size
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers.columns import roles
from mrfil_ray.data.readers.table import from_frame
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions

TITLE_LINES = 100
SEPARATORS = ",;\t| "


def split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip(" \r\n")], delimiter=separator, skipinitialspace=True), [])


def find_header(lines: list[str], options: DemoOptions) -> tuple[int, str, list[str]]:
    """The line and separator under which the most columns are recognised."""
    found, failed = [], []
    for number, line in enumerate(lines[:TITLE_LINES]):
        for separator in SEPARATORS:
            names = split(line, separator)
            try:
                known = sum(map(len, roles(names, options).values()))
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
        raise UserError("It is empty.")
    if "\0" in lines[0]:
        raise UserError("It is not UTF-8 text. Save it as 'CSV UTF-8'.")
    raise worst[1]


def read(path: Path, options: DemoOptions) -> Demonstrations:
    check_size(path.stat().st_size)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(file, TITLE_LINES + 1000))
        number, separator, names = find_header(lines, options)
        used = [i for columns in roles(names, options).values() for i in columns]
        rows = [split(line, separator) for line in lines[number + 1 :]]
        sample = " ".join(row[i] for row in rows for i in used if i < len(row))
        decimal = "," if len(re.findall(r"\d,\d", sample)) > sample.count(".") else "."
        file.seek(0)
        for _ in range(number + 1):
            file.readline()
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

    if (extra := frame.iloc[:, len(names) :].notna().any(axis=1)).any():
        raise UserError(
            f"line {extra.to_numpy().argmax() + number + 2} has more cells than the header. "
            "Is a name missing, or a decimal comma in a comma-separated file?"
        )
    frame = frame.iloc[:, : len(names)].set_axis(names, axis=1)
    return from_frame(frame, options, number + 2, decimal)
