// Correcting a row in a list: its categories, and the sentiment of each.

import { state } from "./api.js";
import { actions, button, closer, dialog, h, select } from "./dom.js";
import { categoryOf, excerpt } from "./parts.js";
import { Picker } from "./picker.js";

export const SENTIMENTS = ["positive", "negative", "neutral", "mixed"];

/** Ask for a row's categories, and give `onChoose` their ids. */
export function changeLabel(row, onChoose) {
  const done = (ids) => {
    box.close();
    onChoose(ids);
  };
  const picker = new Picker(done);
  const save = state.status.multilabel && button(".primary", () => done(picker.choice), "Save");
  const text = h("p", {}, excerpt(row.text));
  const box = dialog("Change the label", text, picker.element, actions(save, closer()));
  box.addEventListener("keydown", (event) => picker.key(event) && event.preventDefault());
  picker.show({ ...row, label: row.label ?? row.guess, guess: null });
  picker.list.focus();
}

/**
 * A field for the sentiment of each of a row's categories, if the project has sentiments.
 * `onChoose` gets the categories' ids, and every sentiment that is shown, so the guesses too.
 * @param {Row} row
 */
export function sentimentFields(row, onChoose) {
  const ids = (row.label ?? row.guess ?? []).filter(categoryOf);
  if (!state.status.sentiment || !ids.length) return null;
  const onchange = async () => {
    const chosen = ids.map((id, place) => [id, fields[place].value]).filter(([, value]) => value);
    await onChoose(ids, Object.fromEntries(chosen));
    guessed.hidden = true;
  };
  const fields = ids.map((id) => {
    const value = row.sentiments[id] ?? row.guessed_sentiments[id];
    const pairs = [...(value ? [] : [["", "Choose"]]), ...SENTIMENTS.map((x) => [x, x])];
    return select(pairs, value, { "aria-label": `Sentiment on ${categoryOf(id)?.name}`, onchange });
  });
  const isGuess = ids.some((id) => !row.sentiments[id] && row.guessed_sentiments[id]);
  const guessed = h("span.badge", { hidden: !isGuess }, "guess");
  const named = (id, place) => [h("bdi.quiet", {}, categoryOf(id)?.name), fields[place]];
  return h("p.verdict.sentiments", {}, ids.map(named), guessed);
}
