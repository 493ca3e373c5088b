// The user's own labels, with the likely mistakes first, or those of the audit with no guess.

import { latest, saveLabels, state } from "../api.js";
import {
  button,
  count,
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
import { categoryOf, categoryPairs, excerpt, place, tags, teacherName } from "../parts.js";
import { changeLabel, sentimentFields } from "../correcting.js";

const COMPARING = "Comparing your labels with each other…";
const PAGE = 50;
const MOST_ROWS = 1000;

export function reviewPage(root, isAudit) {
  let category = "";
  let size = PAGE;
  const get = latest();
  let answering = 0;
  const chooser = h(".toolbar");
  const results = h("", {}, waiting(COMPARING));
  const onchange = (event) => {
    [category, size] = [event.target.value, PAGE];
    load();
  };
  fill(
    root,
    isAudit
      ? heading("The audit's labels", [
          "The latest come first. Correct any slip, ",
          state.status.sentiment && "give the sentiment on each category, ",
          "and ",
          h("a", { href: "#accuracy" }, "go back"),
          ".",
        ])
      : [
          heading(
            "Review your labels",
            "Each label is compared with what your other labels suggest, and with the language model's answer if you asked one. The model is often the one that is wrong, so keep what you stand by.",
          ),
          chooser,
        ],
    results,
  );
  const differs = (row, ids) => ids && String(ids) !== String(row.label);
  const isDoubted = (row) => differs(row, row.teacher) || differs(row, row.guess);

  async function load() {
    const { labels_are_read: isCompared, error } = state.status;
    if (!isCompared && !error && !isAudit) return fill(results, waiting(COMPARING));
    const { rows, total } = await (isAudit
      ? get("labelled", { audit: true })
      : get("review", { count: size, ...(category && { category }) }));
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
          : isAudit || !isCompared
            ? "Your labels"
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
    const answer = async (ids, sentiments = null) => {
      if (state.saving && !sentiments) return; // A second click. A field shows its value already.
      answering++;
      try {
        await saveLabels([row], () => ids, null, { [row.key]: sentiments ?? {} });
        revision++;
      } finally {
        answering--;
        update();
      }
      if (sentiments) return (row.sentiments = sentiments); // The fields show them already.
      const sorted = [...ids].sort();
      item(
        element,
        {
          ...row,
          label: sorted,
          guess: null,
          teacher: null,
          by: String(sorted) === String(row.label) ? row.by : "",
        },
        String(sorted) === String(row.label) ? "Kept" : "Changed",
      );
      (element.nextElementSibling ?? element).querySelector(".actions button").focus();
    };
    const choose = () => changeLabel(row, answer);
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
          h("span.quiet", {}, `${place(row)}. `, h("bdi", {}, row.by || "You"), " chose"),
          tags(row.label),
          byTeacher && [h("span.quiet", {}, teacherName(), " answered"), tags(row.teacher)],
          byModel && [h("span.quiet", {}, "The model suggests"), tags(row.guess)],
        ),
        sentimentFields(row, answer),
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

  const showChooser = whenChanged(categoryPairs, () => {
    if (!categoryOf(category)) category = "";
    const pairs = [["", "All categories"], ...categoryPairs()];
    fill(chooser, field("Category", select(pairs, category, { onchange })));
  });
  let revision, readiness; // What the list shows. An answer given here does not reorder it.

  function update() {
    const { status } = state;
    const now = String([status.labels_are_read, status.error]);
    showChooser();
    if (answering || (revision === status.revision && readiness === now)) return;
    [revision, readiness] = [status.revision, now];
    load();
  }

  return {
    update,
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
