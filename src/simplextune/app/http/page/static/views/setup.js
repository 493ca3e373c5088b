// The first page: the columns to read, and the categories.

import { get, post, state } from "../api.js";
import {
  button,
  count,
  field,
  fill,
  h,
  heading,
  isComposing,
  number,
  select,
  textInput,
  waiting,
} from "../dom.js";
import { themesPanel } from "./themes.js";

const OTHER = "None of these";
const EXAMPLES = [
  ["billing", "charges, invoices and payments"],
  ["delivery", "late, lost or damaged parcels"],
];
const OPTIONAL = "Optional description";
const MOST_NAMES = 12;

export function setupPage(root) {
  let preview, newColumn;
  const columns = h("");
  const known = h("");
  const list = h("ol.drafts", { oninput: remember });
  const problem = h("p.problem", { role: "alert" });
  const other = h("input", { type: "checkbox" });
  const otherName = h("bdi", {}, OTHER);
  const otherLine = h(
    "label.inline",
    {},
    other,
    h("span", {}, "Add “", otherName, "”, for texts that fit no category"),
  );
  const kinds = h("fieldset.kinds");
  const themes = themesPanel((name, description) => addDraft(name, description));
  const drafts = () =>
    [...list.children].map((item) =>
      [...item.querySelectorAll("input")].map((each) => each.value.trim()),
    );

  fill(root, waiting("Reading the file…"));
  get("setup").then((reply) => {
    ({ preview } = reply);
    const { classes, other: name } = reply.suggested;
    newColumn = preview.label;
    for (
      let n = 1;
      preview.columns.some((each) => each.toLowerCase() === newColumn.toLowerCase());
      n++
    )
      newColumn = n > 1 ? `label_${n}` : "label";
    other.checked = name !== null;
    fill(otherName, name ?? OTHER);
    const saved = JSON.parse(sessionStorage[`drafts ${state.status.folder}`] ?? "null");
    (saved ?? Object.entries(classes)).forEach((each) => addDraft(...each));
    while (list.children.length < 3 || drafts().at(-1)[0]) addRow();
    const submit = button(".primary.large", start, "Start labelling");
    fill(
      root,
      heading(
        ["Set up ", h("bdi", {}, state.status.file)],
        `It has ${count(state.status.rows, "row")}. You label a few of them, and a model on this computer learns to do the rest.`,
      ),
      h(
        "section.card",
        {},
        h("h2", {}, h("span.step", {}, "1"), "Which columns hold the text?"),
        columns,
      ),
      h(
        "section.card",
        {},
        h("h2", {}, h("span.step", {}, "2"), "What are the categories?"),
        h(
          "p.quiet",
          {},
          "Use plain words, because the model reads them. You can paste a list, and change everything later.",
        ),
        known,
        list,
        themes.element,
        h(".options-line", {}, kinds, otherLine),
      ),
      h(".actions.start", {}, problem, submit),
    );
    showColumns();
    (drafts()[0][0] ? submit : list.querySelector("input")).focus({ preventScroll: true });
  });

  function remember() {
    sessionStorage[`drafts ${state.status.folder}`] = JSON.stringify(
      drafts().filter(([name]) => name),
    );
    if (drafts().at(-1)[0]) addRow();
    // The example's description would not suit the user's own name.
    drafts().forEach(
      ([name], place) => name && (list.children[place].children[1].placeholder = OPTIONAL),
    );
    fill(problem);
  }

  function addRow() {
    const [name, description] = EXAMPLES[list.children.length] ?? [];
    const onkeydown = (event) => {
      if (event.key !== "Enter" || isComposing(event)) return;
      (
        item.nextElementSibling?.querySelector("input") ?? root.querySelector(".start button")
      ).focus();
    };
    const onpaste = (event) => {
      const lines = event.clipboardData
        .getData("text")
        .split(/\r?\n/)
        .filter((line) => line.trim());
      const parts = lines.length > 1 ? lines : (lines[0] ?? "").split(/[,;|]/);
      if (event.target.value || (parts.length < 2 && !lines[0]?.includes("\t"))) return;
      event.preventDefault();
      parts.forEach((line) => addDraft(...line.split(/\t|: /, 2)));
    };
    const remove = () => {
      const next = item.nextElementSibling;
      if (next) item.remove();
      (next ?? item).querySelector("input").focus();
      remember();
    };
    const item = h(
      "li",
      {},
      textInput({
        "aria-label": "Category",
        maxlength: 200,
        placeholder: name ? `Such as ${name}` : "Another category",
        onkeydown,
        onpaste,
      }),
      textInput({
        "aria-label": "Description",
        maxlength: 1000,
        placeholder: description ? `Optional: ${description}` : OPTIONAL,
        onkeydown,
      }),
      h(
        "button.plain",
        { type: "button", tabindex: "-1", "aria-label": "Remove this category", onclick: remove },
        "×",
      ),
    );
    list.append(item);
    return item;
  }

  function addDraft(name, description = "") {
    const item = list.children[drafts().findIndex(([each]) => !each)] ?? addRow();
    const inputs = item.querySelectorAll("input");
    [inputs[0].value, inputs[1].value] = [name.trim(), description.trim()];
    remember();
  }

  async function choose(changes, focusId) {
    const { text, label, multilabel } = preview;
    try {
      ({ preview } = await post("columns", { text, label, multilabel, ...changes }));
      if (changes.text) themes.reset();
    } finally {
      showColumns();
      document.getElementById(focusId).focus();
    }
  }

  function showColumns() {
    const { cells, text, label, multilabel, file_labels: found } = preview;
    const head = (name, index) => {
      const onchange = (event) => {
        const chosen = preview.columns.filter((each) =>
          each === name ? event.target.checked : text.includes(each),
        );
        choose(
          { text: chosen, label: chosen.includes(label) ? newColumn : label },
          event.target.id,
        );
      };
      const box = h("input", {
        type: "checkbox",
        id: `column${index}`,
        checked: text.includes(name),
        onchange,
      });
      return h(
        text.includes(name) ? "th.chosen" : "th",
        {},
        h("label", {}, box, h("bdi", {}, name)),
      );
    };
    const cell = (value, index) =>
      h(text.includes(preview.columns[index]) ? "td.chosen" : "td", { dir: "auto" }, value);
    const targets = [
      [newColumn, `A new column, “${newColumn}”`],
      ...preview.columns
        .filter((each) => !text.includes(each))
        .map((each) => [each, `The column “${each}”`]),
    ];
    fill(
      columns,
      h(
        "p.quiet",
        {},
        text.length
          ? `Tick several to join them. There are ${count(preview.texts, "distinct text")}.`
          : "Tick at least one.",
      ),
      h(
        ".preview",
        {},
        h(
          "table",
          {},
          h("thead", {}, h("tr", {}, preview.columns.map(head))),
          h(
            "tbody",
            {},
            cells.map((row) => h("tr", {}, row.map(cell))),
          ),
        ),
      ),
      field(
        "Where the labels are, or will go",
        select(targets, label, {
          id: "target",
          onchange: (event) => choose({ label: event.target.value }, "target"),
        }),
      ),
    );
    const name = ([each, size]) =>
      h("span.tag", {}, h("bdi", {}, each), h("span.quiet", {}, number(size)));
    fill(
      known,
      found.length > 0 &&
        h(
          ".known",
          {},
          h(
            "p",
            {},
            "These are in your file already, and their labels will be used. Add any others below.",
          ),
          h(
            ".tags",
            {},
            found.slice(0, MOST_NAMES).map(name),
            found.length > MOST_NAMES && `and ${number(found.length - MOST_NAMES)} more`,
          ),
        ),
    );
    const kind = (several, title) =>
      h(
        "label.inline",
        {},
        h("input", {
          type: "radio",
          name: "kind",
          id: `several-${several}`,
          checked: several === multilabel,
          onchange: (event) => choose({ multilabel: several }, event.target.id),
        }),
        title,
      );
    fill(
      kinds,
      h("legend", {}, "Each row has"),
      kind(false, "one category"),
      kind(true, "any number of them"),
    );
    otherLine.hidden = multilabel;
  }

  async function start() {
    if (state.saving) return;
    try {
      await post("start", {
        classes: drafts().filter(([name]) => name),
        other: other.checked ? otherName.textContent : null,
      });
    } catch (error) {
      fill(problem, error.message);
    }
  }

  return { update: themes.update };
}
