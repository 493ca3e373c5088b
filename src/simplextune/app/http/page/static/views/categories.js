// Adding, renaming, merging and deleting categories.

import { post, state } from "../api.js";
import {
  ask,
  button,
  count,
  field,
  fill,
  focusMain,
  h,
  heading,
  number,
  select,
  textInput,
  whenChanged,
} from "../dom.js";
import { categoryPairs, dot } from "../parts.js";

const OTHER = "None of these";

function describe(category) {
  const name = textInput({ value: category?.name, maxlength: 200, required: true });
  const description = textInput({ value: category?.description, maxlength: 1000 });
  const fields = [
    field("Name", name),
    !category?.is_other && [
      field("Description (optional)", description),
      h(
        "p.quiet",
        {},
        "The model reads the description in place of the name, so say what the texts are about.",
      ),
    ],
  ];
  const save = () =>
    post(category ? `categories/${category.id}` : "categories", {
      name: name.value,
      description: description.value,
    });
  ask(category ? "Edit the category" : "Add a category", fields, category ? "Save" : "Add", save);
  name.select();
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
    post(`categories/${category.id}/remove`, { merge_into: into.value }),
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
    () => post(`categories/${category.id}/remove`),
    ".danger",
  );
}

export function categoriesPage(root) {
  const list = h(".card.flush");
  fill(
    root,
    heading(
      "Categories",
      "Change them at any time. Your labels follow, and every change can be undone.",
    ),
    list,
  );

  function show() {
    const { categories, multilabel } = state.status;
    const most = Math.max(1, ...categories.map((each) => each.labelled));
    const action = (name, run, each) =>
      h(
        "button.plain",
        { type: "button", "aria-label": `${name} ${each.name}`, onclick: () => run(each) },
        name,
      );
    const item = (each) => {
      const about = each.is_other ? "For texts that fit no other category" : each.description;
      return h(
        "li",
        {},
        dot(each),
        h("span.name", {}, h("bdi", {}, each.name), about && h("small", { dir: "auto" }, about)),
        h(
          "span.tally",
          {},
          h("span.bar", { "--share": each.labelled / most }),
          h("span", {}, `${number(each.labelled)} labelled`),
        ),
        h(
          ".actions",
          {},
          action("Edit", describe, each),
          action("Merge", merge, each),
          action("Delete", remove, each),
        ),
      );
    };
    const addOther = () => post("categories", { name: OTHER, is_other: true }).then(focusMain);
    const lacksOther = !multilabel && !categories.some((each) => each.is_other);
    fill(
      list,
      h("ul.categories", {}, categories.map(item)),
      h(
        ".card-foot",
        {},
        h(
          ".actions",
          {},
          button(".primary", () => describe(), "Add a category"),
          lacksOther && button("", addOther, `Add “${OTHER}”`),
        ),
      ),
    );
  }

  return { update: whenChanged(() => state.status.categories, show) };
}
