// Pieces that several pages show.

import { edit, post, state } from "./api.js";
import { button, byId, count, fill, h, number, percent, waiting } from "./dom.js";

const LONG_TEXT = 320;

export const categoryOf = (id) => state.status.categories.find((each) => each.id === id);
export const categoryPairs = () =>
  state.status.categories.map((each) => [each.id, each.name, each.parent]);

export function dot(category) {
  // Steps of the golden angle keep neighbours apart, however many categories there are.
  const hue = (115 + 137.5 * category.position) % 360;
  return h("span.dot", { "--hue": hue, "--chroma": category.is_other ? 0 : 0.14 });
}

export const tag = (category) => h("span.tag", {}, dot(category), h("bdi", {}, category.name));

export function tags(ids) {
  const found = ids.map(categoryOf).filter(Boolean);
  return h("span.tags", {}, ids.length ? found.map(tag) : h("span.tag", {}, "No category"));
}

/** A text with some words marked. With `whole`, a word inside a longer one is not. */
export function marked(text, words, whole) {
  if (!words.length) return text;
  const pattern = (word) => {
    const escaped = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    const isSpaced = /^[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\p{sc=Arabic}\p{sc=Hebrew}\d]/u.test(
      word,
    );
    return whole && isSpaced ? `(?<![\\p{L}\\d])${escaped}(?![\\p{L}\\d])` : escaped;
  };
  const parts = text.split(new RegExp(`(${words.map(pattern).join("|")})`, "iu"));
  return parts.map((part, index) => (index % 2 ? h("mark", {}, part) : part));
}

/** A text in a list. A long one is cut short, with a button that shows the rest. */
export function excerpt(text, words = []) {
  const element = h("span.text", { dir: "auto" });
  const showAll = (event) => {
    event.preventDefault();
    fill(element, marked(text, words));
  };
  if (text.length <= LONG_TEXT + 40) return fill(element, marked(text, words));
  const start = text.slice(0, LONG_TEXT).replace(/[\ud800-\udbff]$/, "");
  return fill(element, marked(start, words), "… ", button(".link", showAll, "Show all"));
}

export function place(row) {
  const { unit } = state.status;
  if (!row.copies) return "From an earlier file";
  const copies =
    row.copies > 1 ? `, and ${count(row.copies - 1, "more row")} with the same text` : "";
  const start = row.file ? `${row.file}, ${unit}` : unit[0].toUpperCase() + unit.slice(1);
  return `${start} ${number(row.line)}${copies}`;
}

export const teacherName = () => h("bdi", {}, state.status.teacher.source?.model);

/** Which backbone reads the texts, and how many rows are set apart. */
export function readingNote() {
  const { backbone, non_answers: apart } = state.status;
  return [
    backbone && ["The texts are read on this computer by ", h("bdi", {}, backbone), ". "],
    apart > 0 &&
      `Set apart as no answer, such as “n/a”: ${count(apart, "row")}. To label any, search for them under In bulk.`,
  ];
}

let toastTimer;

export function toast(message, isProblem = false) {
  const element = byId("toast");
  clearTimeout(toastTimer);
  fill(element, message && h(isProblem ? ".toast.bad" : ".toast", {}, message));
  toastTimer = setTimeout(() => fill(element), isProblem ? 9000 : 3500);
}

/** Undo a step, or redo one that is undone, and say what came of it. */
export async function flip(step) {
  const reply = await post("flip", { step: step.id, redo: step.undone > 0 });
  const kept = reply.kept ? `. Kept: ${count(reply.kept, "later change")}.` : "";
  toast(`${step.undone ? "Redone" : "Undone"}: ${reply.description}${kept}`);
  return reply;
}

/** Have a model trained on the labels as they are, unless there is one or the last try failed. */
export function ensureModel(restart = false) {
  const { training, error } = state.status;
  const isIdle = restart || !training.running;
  if (
    isIdle &&
    !training.current &&
    !training.error &&
    !error &&
    !state.saving &&
    state.link === "up"
  ) {
    edit("train");
  }
}

/** What changes while a page waits for the trained model. */
export const modelState = () => {
  const { revision, training, error, embedded } = state.status;
  return [revision, training, error, embedded === null];
};

/** What the user is waiting for, when a page needs the trained model. */
export function trainingProgress() {
  const { training, error, embedded } = state.status;
  if (error || training.error)
    return h("p.problem", {}, "There is no model, for the reason above.");
  if (embedded === null) return waiting("Loading the model that reads the texts…");
  if (training.scored === null && training.only_scores) return waiting("Starting the model…");
  if (training.scored === null) return waiting("Training. This takes a minute or two.");
  const bar = h("progress", { value: training.scored, "aria-label": "Rows categorised" });
  return waiting([`Categorising every row: ${percent(training.scored)}`, bar]);
}
