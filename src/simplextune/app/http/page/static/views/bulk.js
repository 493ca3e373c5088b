// A screenful at once: the rows that most look like one category, or those that a search finds.

import { latest, saveLabels, state } from "../api.js";
import {
  button,
  count,
  empty,
  field,
  fill,
  focusMain,
  h,
  heading,
  isTyping,
  kbd,
  keyOf,
  number,
  placeOf,
  select,
  textInput,
  waiting,
  whenChanged,
} from "../dom.js";
import { categoryOf, categoryPairs, excerpt, tags, toast } from "../parts.js";

const SCREENFUL = 10;
const MOST_PASSED = 900;
// Rows that have been on the screen for less than this, and were not touched, cannot have been read.
const READING_MILLISECONDS = 1000;
const TYPING_MILLISECONDS = 250;

export function bulkPage(root) {
  let category = state.status.categories[0].id;
  /** @type {Row[]} */
  let rows = [];
  const get = latest();
  let timer;
  let unreadUntil = 0;
  let isFresh = false; // Whether the rows on the screen are those of the category and the query.
  const passed = new Set(); // Rows that were left unticked, which are not offered again.
  const touched = new Map(); // The user's own ticks, which outlast a reload of the rows.
  const chooser = h("");
  const results = h("", {}, waiting("Finding rows…"));
  const search = textInput({
    type: "search",
    maxlength: 200,
    placeholder: "A word or a phrase",
    // What is found has nothing to do with the category that was chosen before.
    oninput: () => {
      category = "";
      showChooser();
      restart(TYPING_MILLISECONDS);
    },
  });
  const submit = button(".primary", save);
  const boxes = () => [...results.querySelectorAll("input")];
  const ticked = () => rows.filter((_, index) => boxes()[index].checked);
  fill(
    root,
    heading(
      "Label a screenful at once",
      "These rows look most like the category. Untick those that do not belong. To find a rare category, search the texts.",
    ),
    h(".toolbar", {}, chooser, field("Search the unlabelled texts", search)),
    results,
  );

  function restart(delay = 0) {
    touched.clear();
    passed.clear();
    isFresh = false;
    clearTimeout(timer);
    timer = setTimeout(load, delay);
  }

  async function load() {
    const query = search.value.trim();
    const count = SCREENFUL + passed.size;
    isFresh = false;
    const reply = await (query
      ? get("search", { query, count })
      : get(category && "screenful", { category, count }));
    if (!reply) return fill(results, empty("Choose a category", "Or search the texts."));
    const before = new Set(rows.map((row) => row.key));
    rows = reply.rows.filter((row) => !passed.has(row.key)).slice(0, SCREENFUL);
    if (rows.some((row) => !before.has(row.key)))
      unreadUntil = performance.now() + READING_MILLISECONDS;
    isFresh = true;
    show(query, reply.matches);
  }

  function show(query, matches) {
    if (!rows.length) return fill(results, nothing(query));
    const item = (row, place) => {
      const isGuessed = row.guess?.includes(category);
      const others = row.guess?.filter((id) => id !== category) ?? [];
      const box = h("input", {
        type: "checkbox",
        checked: touched.get(row.key) ?? Boolean(!query && isGuessed),
        onchange: keepTicks,
      });
      // With several labels a row, the other guesses are saved too, so they are shown.
      const aside = state.status.multilabel
        ? others.length > 0 && ["also", tags(others)]
        : row.guess && (query || !isGuessed) && ["guess", tags(row.guess)];
      return h(
        "li",
        {},
        h(
          "label",
          {},
          kbd(keyOf(place)),
          box,
          excerpt(row.text, query.split(/\s+/).filter(Boolean)),
          h("span.aside", {}, aside),
        ),
      );
    };
    const tickAll = (checked) => () => {
      boxes().forEach((box) => (box.checked = checked));
      keepTicks();
      focusMain();
    };
    const found = matches
      ? `${count(matches, "row has", "rows have")} these words.`
      : "No row has these words.";
    fill(
      results,
      query &&
        h(
          "p.quiet.found",
          { role: "status" },
          found,
          matches < passed.size + rows.length &&
            (matches ? " The others are close in meaning." : " These are close in meaning."),
        ),
      h(
        ".card.flush",
        {},
        h("ul.ticks", {}, rows.map(item)),
        h(
          ".card-foot",
          {},
          h(
            ".actions",
            {},
            button(".link", tickAll(true), "Tick all"),
            button(".link", tickAll(false), "Tick none"),
          ),
          submit,
        ),
      ),
    );
    showCount();
  }

  function nothing(query) {
    const { open, can_guess, error, embedded } = state.status;
    if (!open)
      return empty(
        "No rows are left to label",
        "Every row has been labelled, skipped or drawn for the audit.",
      );
    if (query) return empty("Nothing found", "No other unlabelled row has these words.");
    if (can_guess) return empty("No more rows", "You have seen them all for this category.");
    if (embedded === null && !error) return waiting("Waiting for the model…");
    return empty("No guesses yet", "Label a few rows first, or search the texts.");
  }

  function keepTicks() {
    unreadUntil = 0;
    boxes().forEach((box, place) => touched.set(rows[place].key, box.checked));
    showCount();
  }

  function showCount() {
    const size = ticked().length;
    const name = h("bdi", {}, categoryOf(category)?.name ?? "…");
    fill(
      submit,
      h(
        "span",
        {},
        size ? [`Label ${count(size, "row")} as `, name] : `Show the next ${number(SCREENFUL)}`,
      ),
      kbd("Enter"),
    );
  }

  async function save() {
    if (!isFresh || state.saving || !rows.length || performance.now() < unreadUntil) return;
    const chosen = ticked();
    if (chosen.length && !category) {
      toast("Choose the category for these rows.");
      return chooser.querySelector("select").focus();
    }
    const withGuesses = (row) => [...new Set([category, ...(row.guess ?? [])])];
    focusMain();
    if (passed.size > MOST_PASSED) passed.clear();
    rows.filter((row) => !chosen.includes(row)).forEach((row) => passed.add(row.key));
    if (!chosen.length) return load();
    await saveLabels(chosen, state.status.multilabel ? withGuesses : () => [category]);
  }

  function showChooser() {
    if (!categoryOf(category)) category = "";
    const onchange = (event) => {
      category = event.target.value;
      return search.value.trim() ? load() : restart(); // The rows of a search keep their ticks.
    };
    const pairs = [["", "Choose a category"], ...categoryPairs()];
    fill(chooser, field("Category", select(pairs, category, { onchange })));
  }

  const showCategories = whenChanged(categoryPairs, showChooser);
  const reload = whenChanged(
    () => [state.status.revision, state.status.can_guess, state.status.error],
    load,
  );

  return {
    update() {
      showCategories();
      reload();
    },
    key(event) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const place = placeOf(event);
      if (isTyping(event)) {
        // Enter leaves a field, so that the digits and the next Enter act on the rows.
        if (event.key !== "Enter") return false;
        focusMain();
      } else if (event.key === "Enter" && !event.target.matches("a, button")) {
        if (!event.repeat) save();
      } else if (step) boxes()[boxes().indexOf(event.target) + step]?.focus();
      else if (place !== null) boxes()[place]?.click();
      else if (event.key === "/") search.focus();
      else return false;
      return true;
    },
  };
}
