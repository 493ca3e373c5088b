// The first page: the columns to read, the categories, and their examples.

import { get, post, recalled, remember, state } from "../api.js";
import {
  button,
  count,
  field,
  fill,
  h,
  heading,
  number,
  select,
  waiting,
  whenChanged,
} from "../dom.js";
import { readingNote } from "../parts.js";
import { draftList } from "./drafts.js";
import { examplesPanel } from "./examples.js";
import { themesPanel } from "./themes.js";

const OTHER = "None of these";
const MOST_NAMES = 12;

const step = (place, title, ...children) =>
  h("section.card", {}, h("h2", {}, h("span.step", {}, String(place)), title), children);

export function setupPage(root) {
  let preview, newColumn;
  let ownChoices = 0; // Choices of columns that are on their way to the server.
  let wantedLabel; // The user's choice, which returns when its column is no longer ticked as text.
  const columns = h("");
  const reading = h("p.quiet");
  const known = h("");
  const problem = h("p.problem", { role: "alert" });
  const submit = button(".primary.large", start, "Start labelling");
  const other = h("input", { type: "checkbox", onchange: changed });
  const otherName = h("bdi", {}, OTHER);
  const otherLine = h(
    "label.inline",
    {},
    other,
    h("span", {}, "Add “", otherName, "”, for texts that fit no category"),
  );
  const kinds = h("fieldset.kinds");
  const drafts = draftList(changed, () => submit.focus());
  const themes = themesPanel((name, description) => drafts.add([{ name, description }]));
  const draft = () => ({
    categories: drafts.entries(),
    other: other.checked && !preview.multilabel ? otherName.textContent : null,
  });
  const examples = examplesPanel(draft, drafts.add);

  function changed() {
    remember(`other ${state.status.folder}`, other.checked);
    fill(problem);
    examples.update();
  }

  fill(root, waiting("Reading the file…"));
  get("setup").then((reply) => {
    ({ preview } = reply);
    wantedLabel = preview.label;
    newColumn = preview.new_column;
    other.checked = recalled(`other ${state.status.folder}`) ?? reply.draft.other !== null;
    fill(otherName, reply.draft.other ?? OTHER);
    drafts.open(reply.draft.categories);
    fill(
      root,
      heading(
        ["Set up ", h("bdi", {}, state.status.file)],
        `It has ${count(state.status.rows, "row")}. You label a few of them, and a model on this computer learns to do the rest.`,
      ),
      step(1, "Which columns hold the text?", columns, reading),
      step(
        2,
        "What are the categories?",
        h(
          "p.quiet",
          {},
          "Use plain words, because the model reads them. You can paste a list or a code book, and change everything later.",
        ),
        known,
        drafts.element,
        themes.element,
        h(".options-line", {}, kinds, otherLine),
      ),
      step(3, ["Get examples from a chat", h("span.badge", {}, "Recommended")], examples.element),
      h(".actions.start", {}, problem, submit),
    );
    showColumns();
    const first = drafts.entries().length ? submit : drafts.element.querySelector("input");
    first.focus({ preventScroll: true });
  });

  async function choose(changes, focusId) {
    const { text, label, multilabel } = preview;
    ownChoices++;
    try {
      ({ preview } = await post("columns", { text, label, multilabel, ...changes }));
      if (changes.text) themes.reset();
    } finally {
      ownChoices--;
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
          { text: chosen, label: chosen.includes(wantedLabel) ? newColumn : wantedLabel },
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
          onchange: (event) => choose({ label: (wantedLabel = event.target.value) }, "target"),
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
    examples.update();
  }

  async function start() {
    if (state.saving) return;
    themes.addNamed();
    try {
      await post("start", draft());
    } catch (error) {
      fill(problem, error.message);
    }
  }

  const showReading = whenChanged(
    () => [state.status.backbone, state.status.non_answers],
    () => fill(reading, readingNote()),
  );

  /** Follow a choice of columns that was made in another tab. */
  const followColumns = whenChanged(
    () => state.status.columns,
    async () => {
      const shown = preview && [preview.text, preview.label, preview.multilabel];
      if (!shown || ownChoices || JSON.stringify(shown) === JSON.stringify(state.status.columns))
        return;
      ({ preview } = await get("setup"));
      wantedLabel = preview.label;
      showColumns();
    },
  );

  return {
    update() {
      showReading();
      followColumns();
      themes.update();
    },
  };
}
