// The first page: the columns to read, the categories, and their examples.

import { edit, post, recalled, remember, state } from "../api.js";
import { button, fill, h, heading, number, waiting } from "../dom.js";
import { columnsPanel } from "./columns.js";
import { draftList } from "./drafts.js";
import { examplesPanel } from "./examples.js";
import { themesPanel } from "./themes.js";

const OTHER = "None of these";
const MOST_NAMES = 12;

const step = (place, title, ...children) =>
  h("section.card", {}, h("h2", {}, h("span.step", {}, String(place)), title), children);

export function setupPage(root) {
  const columns = columnsPanel(open, showFileLabels);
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
  const drafts = draftList(changed, () => submit.focus());
  const themes = themesPanel((name, description) => drafts.add([{ name, description }]));
  const draft = () => ({
    categories: drafts.entries(),
    other: other.checked && !state.status.multilabel ? otherName.textContent : null,
  });
  const examples = examplesPanel(draft, drafts.add);

  function changed() {
    remember(`other ${state.status.folder}`, other.checked);
    fill(problem);
    examples.update();
  }

  fill(root, waiting("Reading the file…"));

  function open(reply) {
    other.checked = recalled(`other ${state.status.folder}`) ?? reply.draft.other !== null;
    fill(otherName, reply.draft.other ?? OTHER);
    drafts.open(reply.draft.categories);
    fill(
      root,
      heading(
        [
          "Set up ",
          state.status.questions.length > 1 && "another question of ",
          h("bdi", {}, state.status.file),
        ],
        [
          "You label a few rows, and a model on this computer learns to do the rest. ",
          button(".link", () => edit("close"), "Choose another file"),
        ],
      ),
      step(1, "Which columns hold the text?", columns.element),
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
        h(".options-line", {}, columns.kinds, otherLine),
      ),
      step(3, ["Get examples from a chat", h("span.badge", {}, "Recommended")], examples.element),
      h(".actions.start", {}, problem, submit),
    );
    const first = drafts.entries().length ? submit : drafts.element.querySelector("input");
    first.focus({ preventScroll: true });
  }

  function showFileLabels({ file_labels: found, multilabel }, hasOtherTexts) {
    if (hasOtherTexts) themes.reset();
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

  return {
    update() {
      columns.update();
      themes.update();
    },
  };
}
