"""The files that a path stands for, and the columns that their folders' names hold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from priorly.models import InputError

from .delimited import DECOMPRESSORS, open_text
from .layout import first_lines, is_tabular

EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq", ".parq")
_TABLES = (".csv", ".tsv", ".tab", ".psv", *EXCEL, *_PARQUET)
_OTHER_DATA = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".feather", ".arrow", ".ipc", ".orc", ".avro", ".jsonl"),
    *(".ndjson", ".dta", ".sav", ".sas7bdat", ".rds", ".tar", ".tgz", ".7z", ".rar", ".lz4"),
)
_NEVER_DATA = re.compile(
    r"(?i)(?:readme|licen[cs]e|codebook|changelog).*|.*~"
    r"|.*\.(?:md|rst|html?|pdf|docx?|png|jpe?g|svg|nc|py|r|ipynb|sh|toml|ya?ml|log|bak|crc)"
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(file: Path) -> bool:
    """Hive and Athena give their Parquet files no suffix."""
    if file.suffix or not file.is_file():
        return file.suffix.lower() in _PARQUET
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def files_of(source: str | os.PathLike) -> list[Path]:
    """The file itself, or the tables within a folder in order of name."""
    path = Path(os.path.expanduser(source))
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {str(path)!r}. Check the path.")
    if path.is_file():
        _refuse_other_format(path)
        return [path]
    if not path.is_dir():
        raise InputError(
            f"{path} is a pipe or a device, which cannot be reread. Save it as a file."
        )
    try:
        files = [file for file in _walk(path, set()) if _is_table(file, path)]
        for file in files:
            file.stat()  # A link may lead nowhere.
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read all of the folder {path}: {error}.") from None
    if not files:
        raise InputError(f"The folder {str(path)!r} holds no CSV, TSV, Parquet or xlsx file.")
    for file in set(files) & {
        x.with_suffix("") for x in files if x.suffix.lower() in DECOMPRESSORS
    }:
        raise InputError(f"{file} has a compressed copy beside it. Remove one of the two.")
    # Padding the digits puts part.2 before part.10.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def partition_values(file: Path, root: Path) -> dict[str, str | None]:
    """The columns in folder names such as city=New%20York, as Hive, Spark and Arrow write them."""
    pairs = [part.split("=", 1) for part in file.relative_to(root).parent.parts if "=" in part]
    return {unquote(name): None if x == _NULL_PARTITION else unquote(x) for name, x in pairs}


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file that is not hidden, through links, with no folder visited twice."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _is_table(file: Path, root: Path) -> bool:
    """Notes and markers are passed over. A file that may hold rows is read or refused."""
    inner = file.with_suffix("") if file.suffix.lower() in DECOMPRESSORS else file
    known = inner.suffix.lower() in _TABLES
    if any(part.startswith("_") and "=" not in part for part in file.relative_to(root).parts):
        if known:
            raise InputError(
                f"{file} may be data or a leftover, since other tools skip names that start "
                "with _. Rename it, or move it out of the folder."
            )
        return False
    if known:
        return True
    if _NEVER_DATA.fullmatch(inner.name) or not file.is_file():
        return False
    _refuse_other_format(inner)
    if is_parquet(file) or file.suffix.lower() == ".zip":
        return True
    with open_text(file, errors="replace") as (text, _):
        head = text.read(1 << 16)
    if inner.suffix.lower() == ".json":
        if len(re.findall(r"[:\[,]\s*-?\d", head)) >= 20:
            raise _other_format_error(file)
        return False
    # UTF-16 has a NUL beside each digit. If it is a table, reading it will name the encoding.
    return is_tabular(first_lines(head.replace("\0", "").splitlines(keepends=True)))


def _refuse_other_format(file: Path) -> None:
    if file.suffix.lower() in _OTHER_DATA:
        raise _other_format_error(file)


def _other_format_error(file: Path) -> InputError:
    return InputError(
        f"Cannot read {file}, since it is not CSV, TSV, Parquet or xlsx. Save it as one of those, "
        "or move it out of the folder if it is not part of the data."
    )
