"""Opening the input workbook for a copy: what cannot be kept, and what is damaged."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

from simplextune.app.tables.table import FileInfo
from simplextune.app.tables.xlsx_output.package import Package
from simplextune.errors import OutputError


def open_copy(origin: FileInfo, suffix: str) -> tuple[Package, list[str]]:
    """Open the workbook, remove what a `suffix` file cannot keep, and list those losses."""
    package, notices = Package(origin.workbook), []
    package.verify()
    if suffix != ".xlsm":
        if any(package.related(package.workbook, f"xl{k}Macrosheet") for k in ("", "Intl")):
            raise OutputError(f"{origin.name} has macro sheets. Write to an .xlsm file.")
        if package.related(package.workbook, "vbaProject"):
            package.remove(package.workbook, "vbaProject")
            notices.append(
                f"The macros of {origin.name} are left out, because an .xlsx file cannot hold "
                "them. Write to an .xlsm file to keep them."
            )
    if package.related("", "digital-signature/origin"):
        package.remove("", "digital-signature/origin")
        notices.append(
            f"The digital signature of {origin.name} is left out, because it would not match "
            "the copy. Sign the output again."
        )
    return package, notices


@contextmanager
def damage_explained(origin: FileInfo) -> Iterator[None]:
    """Raise `OutputError` for damage in workbook parts that only copying has to parse."""
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, ExpatError, LookupError, ValueError) as error:
        raise OutputError(
            f"Cannot copy {origin.name}, because a part of it is damaged ({error}). Open it in a "
            "spreadsheet and save it again, or write to a .csv file."
        ) from error
