// One row at a time. In an audit the rows are random ones, and the page shows no guess.

import { get, saveLabels, state } from "../api.js";
import {
  button,
  count,
  empty,
  fill,
  focusMain,
  h,
  isTyping,
  kbd,
  number,
  waiting,
  whenChanged,
} from "../dom.js";
import { excerpt, marked, place, tags, teacherName, toast } from "../parts.js";
import { Picker } from "../picker.js";

const ENOUGH_FOR_CURVE = 20;
const LONG_TEXT = 400;
const MOST_CHARACTERS = 20_000;

/** `queue` is "label", "audit" or "skipped". */
export function labelPage(root, queue) {
  const isAudit = queue === "audit";
  /** @type {Row} It is null once the queue is empty. */
  let row;
  let isAwaitingGuess = false;
  let isBusy = false;
  const progress = h(".progress-line");
  const where = h("span");
  const because = h("span.because");
  const text = h(".row-text", { dir: "auto", "aria-live": "polite" });
  const guess = h(".guess");
  const answer = h(".guess.answer");
  const similar = h("section.similar", { "aria-label": "Similar rows" });
  const confirm = button(".primary", () => decide(picker.choice));
  const picker = new Picker(decide, showChoice);
  const skip = !isAudit && button("", () => decide(null), "Skip", kbd("→"));
  const layout = h(
    ".workbench",
    {},
    h(
      "section.card.row-card",
      { "aria-label": "The row to label" },
      h(".row-head", {}, where, because),
      text,
      h(".row-foot", {}, h(".guesses", {}, guess, answer), h(".actions", {}, skip, confirm)),
    ),
    h("section.card.choices", { "aria-label": "Choose a category" }, picker.element),
    similar,
  );
  const body = h("", {}, waiting("Finding a row…"));
  fill(root, progress, body);

  function showChoice() {
    const ids = picker.choice;
    const isGuess = ids && row.guess && String([...ids].sort()) === String(row.guess);
    const verb = isGuess ? "Confirm" : ids?.length === 0 ? "Save with no category" : "Save";
    fill(confirm, verb, kbd("Enter")).disabled = !ids;
  }

  function showGuess() {
    const { can_guess, embedded, error } = state.status;
    if (isAudit) return fill(guess, h("span.quiet", {}, "Choose what you think is right."));
    if (!row.copies) return fill(guess);
    if (row.guess) return fill(guess, h("span.quiet", {}, "The model guesses"), tags(row.guess));
    const isComing = !error && (embedded === null || embedded < state.status.texts || can_guess);
    fill(
      guess,
      isComing
        ? waiting("A guess is on its way. You can start without it.")
        : h("span.quiet", {}, "No guess yet."),
    );
  }

  function showText(words = []) {
    const rest = row.text.length - MOST_CHARACTERS;
    const more = rest > 0 && h("p.quiet", {}, `… and ${count(rest, "more character")}`);
    fill(text, marked(row.text.slice(0, MOST_CHARACTERS), words, true), more);
  }

  async function showReasons() {
    const asked = row;
    const reasons = await get(`rows/${row.key}/reasons`);
    if (asked !== row) return;
    showText(reasons.key_words);
    const words = reasons.key_words.map((word) => h("mark", { dir: "auto" }, word));
    fill(because, words.length > 0 && ["Words that counted:", words]);
    const item = (each) => h("li", {}, excerpt(each.text), tags(each.label));
    fill(
      similar,
      reasons.similar.length > 0 && [
        h("h2", {}, "Similar rows that you labelled"),
        h("ul", {}, reasons.similar.map(item)),
      ],
    );
  }

  function show(next) {
    row = next;
    if (!row) return showEnd();
    if (!layout.isConnected) fill(body, layout);
    layout.dataset.key = row.key;
    fill(where, place(row));
    text.classList.toggle("long", row.text.length > LONG_TEXT);
    showText();
    text.scrollTop = 0;
    showGuess();
    fill(
      answer,
      row.teacher && [h("span.quiet", {}, teacherName(), " answered"), tags(row.teacher)],
    );
    fill(similar);
    fill(because);
    picker.show(row);
    if (row.guess) showReasons();
  }

  function showEnd() {
    if (isAudit) return root.isConnected && location.replace("#accuracy");
    if (queue === "skipped") return root.isConnected && location.replace("#label");
    const { skipped, audit } = state.status;
    fill(
      body,
      empty(
        "No rows are left to label",
        skipped
          ? `You have seen every row, and skipped ${number(skipped)}.`
          : audit.to_do
            ? "The rest are in the audit."
            : "Every row with an answer has your label.",
        h(
          "a.button.primary",
          { href: audit.to_do ? "#audit" : "#finish" },
          audit.to_do ? "Go on with the audit" : "Finish",
        ),
        skipped > 0 && h("a.button", { href: "#skipped" }, "Return to the skipped rows"),
      ),
    );
  }

  async function load(key) {
    show((await (key ? get(`rows/${key}`) : get("next", { queue }))).row);
  }

  /** One thing at a time: a key pressed meanwhile would act on a row that is not yet shown. */
  async function work(action) {
    if (isBusy) return;
    isBusy = true;
    try {
      await action();
    } finally {
      isBusy = false;
    }
  }

  function decide(ids) {
    focusMain();
    return work(async () => {
      try {
        const reply = await saveLabels([row], () => ids, queue);
        toast(null);
        show(reply.row);
      } catch (error) {
        if (error.code !== 409) throw error; // The row stays, to be tried again.
        toast(error.message, true);
        await load();
      }
    });
  }

  function progressParts() {
    const { labelled, texts, skipped, audit, earlier_labels: earlier } = state.status;
    if (isAudit) {
      const done = audit.texts - audit.to_do;
      return [
        h(
          "p",
          {},
          h("b", {}, `Audit: ${number(done)} of ${number(audit.texts)}`),
          h("progress", { value: done, max: audit.texts, "aria-label": "Audit" }),
        ),
        h(
          "p.quiet",
          {},
          "These rows were drawn at random. The guess is hidden, so that it cannot sway you. ",
          done > 0 && h("a", { href: "#audited" }, "Correct a slip"),
        ),
      ];
    }
    if (queue === "skipped") {
      const back = h("a", { href: "#label" }, "Back to new rows");
      return [h("p", {}, h("b", {}, count(skipped, "skipped row"))), h("p.quiet", {}, back)];
    }
    const curve = h("a", { href: "#accuracy" }, "See what your labels have taught the model");
    const first =
      state.status.open > 0 &&
      (state.status.categories.some((each) => each.examples)
        ? "Confirm or correct each guess. The model learns from every answer."
        : [
            "Confirm or correct each guess. For better guesses, ",
            h("a", { href: "#categories" }, "give the categories examples"),
            ".",
          ]);
    return [
      h(
        "p",
        {},
        h("b", {}, `${number(labelled)} labelled`),
        h(
          "span.quiet",
          {},
          `of ${number(texts)}${earlier ? `, and ${number(earlier)} in earlier files` : ""}`,
        ),
        skipped > 0 && h("a", { href: "#skipped" }, `${number(skipped)} skipped`),
      ),
      h("p.quiet", {}, labelled + earlier >= ENOUGH_FOR_CURVE ? curve : first),
    ];
  }

  const { status } = state;
  const showProgress = whenChanged(
    () => ["labelled", "texts", "skipped", "audit"].map((name) => state.status[name]),
    () => fill(progress, progressParts()),
  );
  const showCategories = whenChanged(
    () => state.status.categories,
    () => picker.render(),
  );
  const stateOfModel = () => String([state.status.can_guess, state.status.error]);
  let modelState = stateOfModel();
  let open = status.open;
  work(load);

  return {
    update() {
      showProgress();
      if (isBusy) return; // The next row draws the categories anyway.
      showCategories();
      if (isAudit) return;
      const now = stateOfModel();
      // When the model arrives, the row stays, since the user may be reading it.
      if (row && !picker.isTouched && !row.guess && (state.status.can_guess || now !== modelState))
        guessLate();
      if (!row && state.status.open !== open) work(load);
      [modelState, open] = [now, state.status.open];
    },
    undone: (key) => work(() => load(isAudit ? null : key)),
    key(event, undo) {
      const isFree = !isTyping(event) && !event.repeat && !isBusy;
      if (event.key === "ArrowLeft" && isFree) undo();
      else if (event.key === "ArrowRight" && isFree && row && !isAudit) decide(null);
      else return row && picker.key(event);
      return true;
    },
  };

  async function guessLate() {
    if (isAwaitingGuess) return;
    isAwaitingGuess = true;
    try {
      const asked = row;
      const found = (await get(`rows/${row.key}`)).row;
      if (asked !== row || isBusy || picker.isTouched) return;
      if (found.guess) show({ ...found, label: asked.label });
      else showGuess();
    } catch (error) {
      if (error.code === 409) await work(load); // The text has left the file.
    } finally {
      isAwaitingGuess = false;
    }
  }
}
