// Adding, renaming, splitting, merging and deleting categories.

import { edit, get, latest, post, state } from "../api.js";
import {
  ask,
  button,
  count,
  field,
  fill,
  focusMain,
  groupsOf,
  h,
  heading,
  linesOf,
  number,
  textArea,
  select,
  textInput,
  whenChanged,
} from "../dom.js";
import { categoryPairs, dot, excerpt, flip } from "../parts.js";
import { examplesPanel } from "./examples.js";

const OTHER = "None of these";

/**
 * Only what was changed here is sent, so that another tab's edit of the rest stays.
 * @param {Category} [category]
 * @param {Entry} old
 */
function describe(category, old = { name: "" }) {
  const name = textInput({ value: old.name, maxlength: 200, required: true });
  const description = textInput({ value: old.description });
  const parent = textInput({ value: old.parent, maxlength: 200, list: "parents" });
  const parents = new Set(state.status.categories.map((each) => each.parent).filter(Boolean));
  const examples = textArea(old.examples?.join("\n") ?? "", { rows: 8 });
  const fields = [
    field("Name", name),
    field("Parent, such as a wider theme (optional)", parent),
    h(
      "datalist",
      { id: "parents" },
      [...parents].map((value) => h("option", { value })),
    ),
    field("Description (optional)", description),
    field("Examples, one on each line (optional)", examples),
    h(
      "p.quiet",
      {},
      "The model learns from the name, the description and the examples. Examples are never counted as your rows.",
    ),
  ];
  const save = () => {
    const typed = {
      name: name.value,
      parent: parent.value,
      description: description.value,
      examples: linesOf(examples),
    };
    const changed = Object.entries(typed).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(old[key]),
    );
    return edit(category ? "edit_category" : "add_category", {
      id: category?.id,
      ...Object.fromEntries(changed),
    });
  };
  const title = category ? "Edit the category" : "Add a category";
  ask(title, fields, category ? "Save" : "Add", save).classList.add("wide");
  name.select();
}

function pasteCodeBook() {
  const text = textArea("", { rows: 10, required: true });
  const about =
    "Cells from a spreadsheet, lines such as “billing: charges and invoices”, or JSON. New categories are added, and the others take its descriptions and examples.";
  const save = () => post("code-book", { text: text.value, keep: true });
  ask(
    "Paste a code book",
    [h("p", {}, about), field("Code book", text)],
    "Add",
    save,
  ).classList.add("wide");
}

function merge(category) {
  const into = select(categoryPairs().filter(([id]) => id !== category.id));
  const text = h(
    "p",
    {},
    "“",
    h("bdi", {}, category.name),
    `” goes away, and its ${count(category.labelled, "label")} will move. You can undo this.`,
  );
  ask("Merge the category", [text, field("Merge into", into)], "Merge", () =>
    edit("remove_category", { id: category.id, merge_into: into.value }),
  );
}

async function split(category) {
  const { rows } = await get("labelled", { category: category.id });
  const name = textInput({ maxlength: 200, required: true });
  const boxes = rows.map(() => h("input", { type: "checkbox" }));
  const item = (row, place) => h("li", {}, h("label", {}, boxes[place], excerpt(row.text)));
  const fields = [
    field("The new category", name),
    h(
      "p",
      {},
      "Tick the rows that move to it. The others stay in “",
      h("bdi", {}, category.name),
      "”.",
    ),
    rows.length
      ? h("ul.ticks.scrolls", {}, rows.map(item))
      : h("p.quiet", {}, "It has no labels yet."),
  ];
  const save = () => {
    const keys = rows.filter((_, place) => boxes[place].checked).map((row) => row.key);
    return edit("split_category", { id: category.id, name: name.value, keys });
  };
  ask("Split the category", fields, "Split", save).classList.add("wide");
}

/** The changes to the categories. Each can be undone by itself. */
function changes(steps) {
  const item = (step) => {
    const verb = step.undone ? "Redo" : "Undo";
    const onclick = () => flip(step).then(focusMain);
    return h(
      "li",
      {},
      h(step.undone ? "s.name.quiet" : "span.name", {}, step.description),
      h(
        "button.link",
        { type: "button", "aria-label": `${verb}: ${step.description}`, onclick },
        verb,
      ),
    );
  };
  return (
    steps.length > 0 && [
      h("h2", {}, "Changes"),
      h("p.quiet", {}, "Undoing one keeps everything that you have done since."),
      h("ul.changes.scrolls", {}, steps.map(item)),
    ]
  );
}

function remove(category) {
  const loss = category.labelled
    ? `, and ${count(category.labelled, "row")} will lose that label`
    : "";
  const text = h(
    "p",
    {},
    "“",
    h("bdi", {}, category.name),
    `” goes away${loss}. You can undo this.`,
  );
  ask(
    "Delete the category",
    text,
    "Delete",
    () => edit("remove_category", { id: category.id }),
    ".danger",
  );
}

export function categoriesPage(root) {
  const getLatest = latest();
  const list = h(".card.flush");
  const history = h("section.card");
  const examples = examplesPanel(
    () => null,
    () => get("status"),
  );
  fill(
    root,
    heading(
      "Categories",
      "Change them at any time. Your labels follow, and every change can be undone.",
    ),
    list,
    history,
    h("section.card", {}, h("h2", {}, "Get examples from a chat"), examples.element),
  );

  async function show() {
    examples.update();
    const { categories: entries, steps } = await getLatest("categories");
    const { categories, multilabel } = state.status;
    const most = Math.max(1, ...categories.map((each) => each.labelled));
    const action = (name, run, each) =>
      h(
        "button.plain",
        { type: "button", "aria-label": `${name} ${each.name}`, onclick: () => run(each) },
        name,
      );
    const item = (each) => {
      const about = each.description || (each.is_other && "For texts that fit no other category");
      return h(
        "li",
        {},
        dot(each),
        h("span.name", {}, h("bdi", {}, each.name), about && h("small", { dir: "auto" }, about)),
        h("span.count", {}, count(each.examples, "example")),
        h(
          "span.tally",
          {},
          h("span.bar", { "--share": each.labelled / most }),
          h("span", {}, `${number(each.labelled)} labelled`),
        ),
        h(
          ".actions",
          {},
          action("Edit", () => describe(each, entries[each.id]), each),
          action("Split", split, each),
          action("Merge", merge, each),
          action("Delete", remove, each),
        ),
      );
    };
    const group = ([parent, members], _, all) => [
      (parent || all.length > 1) && h("li.parent", {}, h("bdi", {}, parent || "Others")),
      members.map(item),
    ];
    fill(history, changes(steps));
    const addOther = () => edit("add_category", { name: OTHER, is_other: true }).then(focusMain);
    const lacksOther = !multilabel && !categories.some((each) => each.is_other);
    fill(
      list,
      h("ul.categories", {}, groupsOf(categories, (each) => each.parent).map(group)),
      h(
        ".card-foot",
        {},
        h(
          ".actions",
          {},
          button(".primary", () => describe(), "Add a category"),
          button("", pasteCodeBook, "Paste a code book"),
          lacksOther && button("", addOther, `Add “${OTHER}”`),
        ),
      ),
    );
  }

  return { update: whenChanged(() => state.status.revision, show) };
}
