"""A toy file for labelling projects, and a user who labels it truthfully."""

import csv
import time

import tiny

TRUTH = dict(zip(*tiny.task(90), strict=True))
CLASSES = dict.fromkeys(tiny.TOPICS, "")


def write_csv(path, rows, header=("message",)):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([x] if isinstance(x, str) else x for x in rows)])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def ids_of(project):
    return {each.name: id for id, each in project.snapshot.categories.items()}


def labels_of(project):
    """The user's label for each text that has one."""
    snapshot = project.snapshot
    return {snapshot.rows.texts[i]: snapshot.names(ids) for i, ids in snapshot.labels.items()}


def give(project, labels):
    """Label some texts by the names of their categories, in one step."""
    rows, ids = project.snapshot.rows, ids_of(project)
    keys = dict(zip(rows.texts, rows.keys, strict=True))
    lists = {text: [x] if isinstance(x, str) else x for text, x in labels.items()}
    project.label({keys[text]: [ids[x] for x in names] for text, names in lists.items()})


def first(count):
    return dict(list(TRUTH.items())[:count])


def answer_audit(project):
    snapshot = project.snapshot
    texts = [snapshot.rows.texts[index] for index in snapshot.audit_to_do]
    give(project, {text: TRUTH[text] for text in texts})
    return texts


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
