"""A project: its edits, and the work that follows them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import edits
from simplextune.app.project.browsing import Browser
from simplextune.app.project.coders import Coders
from simplextune.app.project.document import Document
from simplextune.app.project.learner import Learner
from simplextune.app.project.questions import Questions
from simplextune.app.project.results import Results
from simplextune.app.project.state import Change, ConflictError, State
from simplextune.app.project.teacher import Teacher
from simplextune.app.workflow.grouping import group_files
from simplextune.audit.summary import check_target
from simplextune.errors import InputError, collect_notices
from simplextune.store.files import StrPath, expand


class Project(Document):
    """A file of texts, with the categories and labels that the user has given to it.

    Every edit is on disk when its method returns, and `undo` takes back the last one. Any thread
    may call any method. The file itself is never written.

    Parameters
    ----------
    path : str or path
        The file. If the project has another, this one is added as by `open_file`.
    folder : str or path, optional
        Where the work is kept. By default it is the file's name with ".simplextune" added.
    options : DataOptions, optional
        How to read the file. A project remembers these.
    classes : CodeBook, or sequence of str
        Categories that the user has in mind. They help to find a column of labels.
    backbone : str, optional
        By default it is chosen from the texts. A project remembers the one that has loaded.

    Attributes
    ----------
    browse : Browser
        Rows to label and to review.
    results : Results
        The audit's figures, and the output files.
    questions : Questions
        The sheet's other questions.
    coders : Coders
        Colleagues' sheets, and their agreement.
    learner : Learner
        After `learner.start()`, threads embed and refit, and another process trains whenever that
        is due. Until then each call does its own work, and only `train` trains.
    teacher : Teacher
        Asks a language model about the texts.
    notices : list of str
        What the user should know about the file.
    """

    def __init__(
        self,
        path: StrPath,
        folder: StrPath | None = None,
        options: DataOptions | None = None,
        *,
        classes: CodeBook | Sequence[str] = (),
        backbone: str | None = None,
    ) -> None:
        expected = classes if isinstance(classes, CodeBook) else CodeBook().including(classes)
        super().__init__(path, folder, options, expected)
        if backbone is not None and expand(backbone).is_dir():
            backbone = str(expand(backbone).resolve())
        self.learner = Learner(
            self.folder, backbone, lambda: self.snapshot, self._remember, self.note
        )
        self.teacher = Teacher(self.folder, lambda: self.snapshot, self._remember, self.note)
        self.browse = Browser(lambda: self.snapshot, self.learner)
        self.coders = Coders(lambda: self.snapshot, self._edit, self.browse)
        try:
            self.questions = Questions(self)
        except BaseException:
            super().close()
            raise
        self.results = Results(self, self.learner, self.questions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.teacher.stop()
        self.learner.stop()
        super().close()

    def start(self, classes: CodeBook | Mapping[str, str], other: str | None = None) -> None:
        """End the set-up with these categories: a code book, or names with a description or "".

        `other` names the category for texts that fit none. Labels in the file are taken too.
        """
        if not isinstance(classes, CodeBook):
            classes = CodeBook(tuple(Category(name, description=x) for name, x in classes.items()))
        with self._lock:
            self._check_not_started()
            state, rows = self.snapshot.state, self.snapshot.rows
            if not len(rows):
                raise InputError("Choose a column that holds the texts.")
            self._expected = classes  # They may change how the file's labels are read.
            if (again := self._rows_of(rows.table, state)).file_labels != rows.file_labels:
                rows = again
            self._adopt(
                rows, edits.start(state, rows, classes, None if state.multilabel else other)
            )
        self.learner.catch_up()

    def label(
        self,
        decisions: edits.Decisions,
        seen: edits.Decisions | None = None,
        sentiments: edits.Sentiments | None = None,
    ) -> None:
        """Give each text, by its key, a list of category ids. None skips it.

        `seen` has the labels that the caller believes the texts to have. If it is given, a text
        that has another label by now raises `ConflictError`, and nothing is saved.
        """
        self._edit(lambda state: edits.label(self.snapshot, decisions, seen, sentiments or {}))

    def unskip(self) -> None:
        """Put the skipped texts back in the queue."""
        self._edit(edits.unskip)

    def add_category(
        self,
        name: str,
        description: str = "",
        is_other: bool = False,
        examples: Sequence[str] = (),
        parent: str = "",
    ) -> str:
        """Returns the new category's id."""
        fields = {"description": description, "examples": examples, "parent": parent}
        change = self._edit(lambda state: edits.add_category(state, name, is_other, **fields))
        return next(iter(change.categories))

    def edit_category(
        self,
        id: str,
        name: str | None = None,
        description: str | None = None,
        examples: Sequence[str] | None = None,
        parent: str | None = None,
    ) -> None:
        """Change what is given, and keep the rest."""
        fields = {"name": name, "description": description, "examples": examples, "parent": parent}
        self._edit(lambda state: edits.edit_category(state, id, **fields))

    def split_category(self, id: str, name: str, keys: Sequence[str]) -> None:
        """Add the category `name`, and move these texts to it from the category `id`."""
        self._edit(lambda state: edits.split_category(state, id, name, keys))

    def describe(self, code_book: CodeBook) -> None:
        """Take a code book's descriptions and examples, and add the categories that are new."""
        self._edit(lambda state: edits.describe(state, code_book))

    def remove_category(self, id: str, merge_into: str | None = None) -> None:
        """Delete a category. Its rows go to `merge_into`, or else lose that label."""
        self._edit(lambda state: edits.remove_category(state, id, merge_into))

    def draw_audit(self, size: int, seed: int | None = None, seen: int | None = None) -> None:
        """Draw rows at random, or more of them. No model learns their labels until `end_audit`.

        `seen` is the number of texts that the caller believes the audit to have.
        """
        self._edit(lambda state: edits.draw_audit(self.snapshot, size, seed, seen))

    def end_audit(self) -> None:
        """Let models learn from the audited rows, which ends the audit's figures."""
        self._edit(lambda state: edits.end_audit())

    def give_up_audit(self) -> None:
        """Drop the rows that were last drawn. An audit that was finished before them stays."""
        self._edit(lambda state: edits.give_up_audit(self.snapshot))

    def choose_report(self, by: Sequence[str], sentiment: bool) -> None:
        """The columns that the report groups by, and whether the results have sentiments."""
        with collect_notices():  # It raises if a column cannot group the rows.
            group_files([each.rows.table for each in self.snapshot.reported.values()], by)
        settings = {"by": list(dict.fromkeys(by)), "sentiment": sentiment}
        self._edit(lambda state: Change("Changed what the report shows", settings))

    def choose_target(self, accuracy: float) -> None:
        """The accuracy that the rows which go unchecked must have."""
        check_target(accuracy, "The target accuracy")
        settings = {"target_accuracy": accuracy}
        self._edit(lambda state: Change(f"Asked for {accuracy:.0%} accuracy", settings))

    def swap_quote(self, id: str) -> None:
        """Have the report quote another row in place of the one with this id."""
        self._edit(lambda state: edits.swap_quote(state, id))

    def forget_answers(self) -> None:
        """Stop learning from the language model's answers."""
        self._edit(edits.forget_answers)

    def train(self) -> None:
        """Train on the current labels. After `learner.start()`, this returns at once."""
        self._check_started()
        self.learner.train()

    def _edit(self, make: Callable[[State], Change]) -> Change:
        with self._lock:
            self._check_started()
            change = make(self.snapshot.state)
            self._commit(change)
        self.learner.catch_up()
        return change

    def _check_started(self) -> None:
        if not self.snapshot.state.is_started:
            raise InputError("The project has no categories yet. Finish its set-up first.")

    def _check_not_started(self) -> None:
        if self.snapshot.state.is_started:
            raise ConflictError("The project has been set up already, perhaps in another tab.")
