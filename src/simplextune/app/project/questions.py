"""A sheet's questions. Each is a project of its own, with its categories, labels, audit and model.

The first is in the project's folder, and the others in numbered folders inside it.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.questions import DEFAULT_LABEL, named_for
from simplextune.app.project import reading
from simplextune.app.project.document import Document, folder_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import READING, State
from simplextune.app.project.store import FILE_NAME, QUESTIONS, Store, top_folder
from simplextune.store.files import StrPath


class Questions:
    """What the open question knows of the others. `own` is its place among `folders`."""

    def __init__(self, document: Document) -> None:
        self._document, top = document, top_folder(document.folder)
        self.folders = [top]
        for number in count(2):
            if not (top / QUESTIONS / str(number) / FILE_NAME).exists():
                break
            self.folders.append(top / QUESTIONS / str(number))
        if (own := document.folder.resolve()) not in self.folders:
            self.folders.append(own)
        self.own, self._others = self.folders.index(own), {}
        for place, folder in enumerate(self.folders):
            if place != self.own:
                with closing(Store(folder)) as store:
                    self._others[place] = store.state

    @property
    def states(self) -> dict[int, State]:
        """By place: the open question, and the others whose set-up is done."""
        started = {place: each for place, each in self._others.items() if each.is_started}
        return dict(sorted((started | {self.own: self._document.snapshot.state}).items()))

    def place_of(self, text: Sequence[str]) -> int | None:
        """The question that reads these columns."""
        table = self._document.snapshot.rows.table
        asked = {x: {*map(table.spelling, y.settings["text"])} for x, y in self.states.items()}
        return next((x for x in asked if asked[x] == {*map(table.spelling, text)}), None)

    def new(self, text: Sequence[str]) -> tuple[Path, DataOptions]:
        """The folder of one more question, and how it reads the open file."""
        snapshot, states = self._document.snapshot, self.states
        table = snapshot.rows.table
        text = [table.find(name) for name in text]
        label = reading.label_column_for(table, text, DEFAULT_LABEL)
        if label == DEFAULT_LABEL or any(x.settings["label"] == label for x in states.values()):
            label = table.free_name(named_for(table, text))
        place = next(place for place in count(1) if place not in states)
        options = replace(self._reading, text=text, label=[label])
        return self.folders[0] / QUESTIONS / str(place + 1), options

    def existing(self, place: int) -> tuple[Path, DataOptions]:
        """The same for one of `states`. A file that is new to it is read as it is here."""
        return self.folders[place], DataOptions() if self._has_file(place) else self._reading

    @property
    def _reading(self) -> DataOptions:
        settings = self._document.snapshot.state.settings
        return DataOptions(**{name: settings.get(name) for name in READING})

    def _has_file(self, place: int) -> bool:
        return reading.name_of(self._document.path, self.folders[0]) in self.states[place].files

    def others(self) -> Iterator[tuple[int, Snapshot | None]]:
        """Each other question on the open file, or None if it has never been opened on that."""
        for place in self.states.keys() - {self.own}:
            if not self._has_file(place):
                yield place, None
                continue
            with closing(Document(self._document.path, self.folders[place], None, CodeBook())) as x:
                yield place, x.snapshot


def question_for(
    path: StrPath, folder: StrPath | None, options: DataOptions
) -> tuple[Path, DataOptions] | None:
    """The folder and the options that open the question on `options.text`, if it is not the first.

    A file that lacks the first question's columns has them under new names.
    """
    if not (folder_of(path, folder) / FILE_NAME).exists():
        return None
    with closing(Store(folder_of(path, folder))) as store:
        saved = store.state.settings
    plain = replace(options, text=None, label=None)
    with closing(Document(path, folder, plain, CodeBook())) as first:
        questions = Questions(first)
        if not saved.get("started") or questions.place_of(saved["text"]) != questions.own:
            return None
        if (place := questions.place_of(options.text or ())) is not None:
            return questions.folders[place], options
        new_folder, new = questions.new(options.text or ())
    return new_folder, replace(new, label=options.label or new.label)


def title_of(state: State) -> str:
    return " + ".join(state.settings["text"])
