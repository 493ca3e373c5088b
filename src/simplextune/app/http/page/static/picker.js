// The list of categories to choose from: by a digit, by typing, by the arrows or by a click.

import { edit, state } from "./api.js";
import {
  fill,
  focusMain,
  groupsOf,
  h,
  hasModifier,
  isComposing,
  kbd,
  keyOf,
  number,
  placeOf,
  textInput,
} from "./dom.js";
import { dot, tags } from "./parts.js";

// Up to this many categories keep their order, and so their keys. More are sorted by the guess,
// with those of one parent together.
const FIXED_PLACES = 10;
const plain = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[_\s]+/g, " ")
    .toLowerCase()
    .trim();
const breakable = (name) =>
  name.split(/(?<=_)/).map((part, index) => [index > 0 && h("wbr"), part]);
let pickers = 0;

export class Picker {
  /** `onChoose` gets the list of category ids. `onChange` is called when the choice moves. */
  constructor(onChoose, onChange = () => {}) {
    this.onChoose = onChoose;
    this.onChange = onChange;
    this.id = `picker${++pickers}`;
    /** @type {Row | null} */
    this.row = null;
    this.ticked = new Set();
    /** @type {Partial<Category>[]} */
    this.shown = [];
    /** @type {Partial<Category> | undefined} */
    this.active = undefined;
    this.options = [];
    this.input = textInput({
      placeholder: "Type to find or add a category",
      role: "combobox",
      maxlength: 200,
      "aria-label": "Find or add a category",
      "aria-expanded": "true",
      "aria-controls": this.id,
      oninput: () => this.render(true),
    });
    this.list = h("ul.options", {
      id: this.id,
      role: "listbox",
      tabindex: "-1",
      "aria-label": "Categories",
      "aria-multiselectable": String(state.status.multilabel),
      onmousedown: (event) => event.preventDefault(), // The focus stays where it is.
    });
    this.chosen = h(".chosen-tags");
    this.element = h(".picker", {}, this.input, this.chosen, this.list);
  }

  /** Offer the categories for a row, with its label or else its guess chosen. */
  show(row) {
    this.row = row;
    this.ticked = new Set(row.label ?? row.guess ?? []);
    this.isTouched = this.wasMovedTo = false;
    this.clear();
  }

  /** The category ids that Enter would save, or null. */
  get choice() {
    if (!state.status.multilabel) return this.active?.id ? [this.active.id] : null;
    const typed = this.input.value.trim() && this.active?.id;
    return this.all.map(({ id }) => id).filter((id) => this.ticked.has(id) || id === typed);
  }

  get all() {
    const { categories } = state.status;
    const score = (each) => this.row?.scores[each.id] ?? -1;
    const sorted = [...categories].sort((a, b) => score(b) - score(a));
    const ordered = categories.length > FIXED_PLACES ? sorted : categories;
    return groupsOf(ordered, (each) => each.parent).flatMap(([, members]) => members);
  }

  clear() {
    this.input.value = "";
    if (document.activeElement === this.input)
      (this.element.closest("dialog") ? this.list : { focus: focusMain }).focus();
    this.render(true);
  }

  /** @returns {Partial<Category>[]} The categories that fit, and a new one that has no id. */
  matches(typed) {
    const query = plain(typed);
    const words = query.split(" ");
    const rank = (each) => {
      const name = plain(each.name);
      if (name.startsWith(query)) return name === query ? 0 : 1;
      if (words.every((word) => ` ${name}`.includes(` ${word}`))) return 2;
      return words.every((word) => `${name} ${plain(each.description)}`.includes(word)) ? 3 : 4;
    };
    const found = this.all.filter((each) => rank(each) < 4).sort((a, b) => rank(a) - rank(b));
    return found.length && rank(found[0]) === 0 ? found : [...found, { name: typed }];
  }

  render(reset = false) {
    if (!this.row) return;
    const typed = this.input.value.trim();
    this.shown = typed ? this.matches(typed) : this.all;
    const wanted = reset ? !state.status.multilabel && [...this.ticked][0] : this.active?.id;
    // A new category is never the default, so a typing mistake and Enter do not create one.
    this.active =
      reset && typed
        ? this.shown.find((x) => x.id)
        : this.shown.find((x) => wanted && x.id === wanted);
    this.options = this.shown.map((each, place) => this.option(each, place, !typed));
    const heading = ({ parent = "" }, place) =>
      !typed &&
      parent !== (this.shown[place - 1]?.parent ?? "") &&
      h("li.parent", { role: "presentation" }, h("bdi", {}, parent || "Others"));
    fill(
      this.list,
      this.shown.map((each, place) => [heading(each, place), this.options[place]]),
    );
    if (reset) this.list.scrollTop = 0;
    this.highlight();
  }

  option(category, place, hasKeys) {
    const attributes = {
      id: `${this.id}-${place}`,
      role: "option",
      onclick: () => this.pick(category),
    };
    if (!category.id) {
      return h(
        "li.new",
        attributes,
        kbd("+"),
        h("span.name", {}, "Add “", h("bdi", {}, category.name), "” as a new category"),
      );
    }
    return h(
      "li",
      { ...attributes, title: category.description || null },
      hasKeys && place < FIXED_PLACES ? kbd(keyOf(place)) : h("span.no-key"),
      state.status.multilabel && h("span.tick"),
      dot(category),
      h(
        "span.name",
        {},
        h("bdi", {}, breakable(category.name)),
        category.description && h("small", { dir: "auto" }, category.description),
      ),
      this.row?.guess?.includes(category.id) && h("span.badge", {}, "guess"),
      h("span.count", { title: "Rows that you have labelled so" }, number(category.labelled)),
    );
  }

  highlight() {
    this.input.removeAttribute("aria-activedescendant");
    this.shown.forEach((each, place) => {
      const item = this.options[place];
      item.classList.toggle("active", each === this.active);
      item.ariaSelected = String(
        state.status.multilabel ? this.ticked.has(each.id) : each === this.active,
      );
      if (each !== this.active) return;
      this.input.setAttribute("aria-activedescendant", item.id);
      const { offsetTop, offsetHeight } = item; // Only the list scrolls, so the text stays in sight.
      const least = offsetTop + offsetHeight - this.list.clientHeight;
      this.list.scrollTop = Math.max(least, Math.min(this.list.scrollTop, offsetTop));
    });
    fill(this.chosen, state.status.multilabel && tags(this.choice));
    this.onChange();
  }

  async pick(category) {
    if (state.saving) return;
    const id = category.id ?? (await edit("add_category", { name: category.name })).result;
    this.isTouched = true;
    this.wasMovedTo = false;
    if (!state.status.multilabel) return this.onChoose([id]);
    // A name that was typed is wanted, also if the guess has ticked it already.
    if (this.input.value || !this.ticked.delete(id)) this.ticked.add(id);
    return this.input.value ? this.clear() : this.highlight();
  }

  /** Handle a key. Returns whether it was the picker's. */
  key(event) {
    if (!this.row || hasModifier(event) || isComposing(event)) return false;
    const inInput = event.target === this.input;
    const onControl = !inInput && event.target.matches("a, button, input, select");
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const place = inInput ? null : placeOf(event);
    if (step) {
      const now = this.shown.findIndex((each) => each === this.active);
      this.active = this.shown.at(now < 0 ? Math.min(step, 0) : (now + step) % this.shown.length);
      this.isTouched = this.wasMovedTo = true;
      this.highlight();
    } else if (event.key === "Escape" && inInput) {
      this.clear();
    } else if (event.repeat) {
      return !inInput; // A key that is held down must not label rows that nobody has read.
    } else if (event.key === "Enter" && !onControl) {
      const wantsTick =
        state.status.multilabel && this.wasMovedTo && !this.ticked.has(this.active?.id);
      if (this.input.value.trim() || wantsTick) this.active && this.pick(this.active);
      else if (this.choice) this.onChoose(this.choice);
    } else if (event.key === " " && !inInput && !onControl && state.status.multilabel) {
      if (this.active) this.pick(this.active);
    } else if (place !== null) {
      if (this.shown[place] && !this.input.value) this.pick(this.shown[place]);
    } else if (!inInput && /^[\p{L}/]$/u.test(event.key)) {
      this.isTouched = true;
      this.input.focus({ preventScroll: true });
      return event.key === "/"; // A letter goes on into the field.
    } else {
      return false;
    }
    return true;
  }
}
