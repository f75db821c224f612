"""Writing a new CSV or TSV file. DuckDB spells the numbers, and reading text does not wait for its import."""

import csv
import io
from pathlib import Path
from typing import Any

from boltzkit.io.database import export, literal, register, session
from boltzkit.io.files import separator_for
from boltzkit.io.frames import has_names


def write_text(rows: Any, path: Path) -> None:
    """With a header only if the columns have names."""
    separator, header = separator_for(path), io.StringIO()
    if has_names(rows):
        csv.writer(header, delimiter=separator, lineterminator="\n").writerow(rows.columns)
    with session() as connection:
        query = f"SELECT {', '.join(register(connection, rows, whole_floats_as_integers=True))} FROM result"
        options = f"FORMAT csv, HEADER false, DELIMITER {literal(separator)}"
        export(connection, query, options, path, prefix=header.getvalue().encode())
