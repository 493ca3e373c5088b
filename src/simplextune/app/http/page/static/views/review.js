// The user's own labels, with the likely mistakes first.

import { get, saveLabels, state } from "../api.js";
import {
  button,
  count,
  dialog,
  empty,
  field,
  fill,
  h,
  heading,
  isTyping,
  select,
  waiting,
  whenChanged,
} from "../dom.js";
import { categoryPairs, excerpt, place, tags, teacherName } from "../parts.js";
import { Picker } from "../picker.js";

const PAGE = 50;
const MOST_ROWS = 1000;

export function reviewPage(root) {
  let category = "";
  let size = PAGE;
  let loads = 0;
  const results = h("", {}, waiting("Comparing your labels with each other…"));
  const onchange = (event) => {
    [category, size] = [event.target.value, PAGE];
    load();
  };
  fill(
    root,
    heading(
      "Review your labels",
      "Each label is compared with what your other labels suggest, and with the language model's answer if you asked one. The model is often the one that is wrong, so keep what you stand by.",
    ),
    h(
      ".toolbar",
      {},
      field("Category", select([["", "All categories"], ...categoryPairs()], "", { onchange })),
    ),
    results,
  );
  const differs = (row, ids) => ids && String(ids) !== String(row.label);
  const isDoubted = (row) => differs(row, row.teacher) || differs(row, row.guess);

  async function load() {
    const turn = ++loads;
    const { rows, total } = await get("review", { count: size, ...(category && { category }) });
    if (turn !== loads) return;
    const isLoading = state.status.embedded === null && !state.status.error;
    if (!total) {
      const label = h("a.button.primary", { href: "#label" }, "Label some rows");
      return fill(
        results,
        empty(
          "Nothing to review yet",
          "Your labels will be listed here, except those of an audit.",
          label,
        ),
      );
    }
    const group = (title, members) =>
      members.length > 0 && [
        h("h2.group", {}, title),
        h(
          "ul.card.flush.reviews",
          {},
          members.map((row) => item(h("li"), row)),
        ),
      ];
    const doubted = rows.filter(isDoubted);
    const more = () => {
      size += PAGE;
      load();
    };
    fill(
      results,
      group(`Worth a second look (${doubted.length})`, doubted),
      group(
        doubted.length
          ? "Your other labels"
          : isLoading
            ? "Your labels, not yet compared"
            : "No label looks like a mistake",
        rows.filter((row) => !isDoubted(row)),
      ),
      total > rows.length &&
        h(
          ".actions.more",
          {},
          size < MOST_ROWS && button("", more, "Show more"),
          h("span.quiet", {}, `${count(total - rows.length, "label")} not shown`),
        ),
    );
  }

  /** Fill a list item. After an answer it stays in its place, and the focus moves to the next. */
  function item(element, row, outcome) {
    const answer = async (ids) => {
      if (state.saving) return;
      await saveLabels([row], () => ids);
      const sorted = [...ids].sort();
      item(
        element,
        { ...row, label: sorted, guess: null, teacher: null },
        String(sorted) === String(row.label) ? "Kept" : "Changed",
      );
      (element.nextElementSibling ?? element).querySelector(".actions button").focus();
    };
    const choose = () => {
      const done = (ids) => {
        box.close();
        answer(ids);
      };
      const picker = new Picker(done);
      const save = state.status.multilabel && button(".primary", () => done(picker.choice), "Save");
      const box = dialog(
        "Change the label",
        h("p", {}, excerpt(row.text)),
        picker.element,
        h(
          ".actions",
          {},
          save,
          button("", () => box.close(), "Cancel"),
        ),
      );
      box.addEventListener("keydown", (event) => picker.key(event) && event.preventDefault());
      picker.show({ ...row, guess: null });
      picker.list.focus();
    };
    const [byTeacher, byModel] = [differs(row, row.teacher), differs(row, row.guess)];
    return fill(
      element,
      h(
        ".subject",
        {},
        excerpt(row.text),
        h(
          "p.verdict",
          {},
          h("span.quiet", {}, `${place(row)}. You chose`),
          tags(row.label),
          byTeacher && [h("span.quiet", {}, teacherName(), " answered"), tags(row.teacher)],
          byModel && [h("span.quiet", {}, "The model suggests"), tags(row.guess)],
        ),
      ),
      h(
        ".actions",
        {},
        outcome && h("span.done", {}, outcome),
        isDoubted(row) && button("", () => answer(row.label), "Keep mine"),
        byTeacher && button("", () => answer(row.teacher), "Use its answer"),
        byModel &&
          !(byTeacher && String(row.guess) === String(row.teacher)) &&
          button("", () => answer(row.guess), "Use the model's"),
        button(".plain", choose, "Change…"),
      ),
    );
  }

  const reload = whenChanged(
    () => [state.status.can_guess, state.status.texts, state.status.teacher.answers],
    load,
  );
  return {
    update: reload,
    undone: load,
    key(event) {
      const step = !isTyping(event) && { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const items = [...results.querySelectorAll("li")];
      if (step)
        items[items.indexOf(event.target.closest("li")) + step]
          ?.querySelector(".actions button")
          .focus();
      return Boolean(step);
    },
  };
}
