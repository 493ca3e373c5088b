// The categories of a project that is being set up, each with a description and examples.

import { compute, recalled, remember, state } from "../api.js";
import { count, fill, h, isComposing, linesOf, textArea, textInput } from "../dom.js";

const HINTS = [
  ["billing", "charges, invoices and payments"],
  ["delivery", "late, lost or damaged parcels"],
];
const OPTIONAL = "Optional description";

/** `onChange` is called after each edit. `onLast` is called for Enter in the last row. */
export function draftList(onChange, onLast) {
  const kept = `drafts ${state.status.folder}`;
  const element = h("ol.drafts", { oninput: changed });
  /** Each item has `read`, which gives its `Entry`, and `write`. */
  const rows = new WeakMap();
  const all = () => [...element.children].map((item) => rows.get(item).read());
  const entries = () => all().filter((each) => each.name);

  function changed() {
    while (element.children.length < 3 || all().at(-1).name) addRow();
    remember(kept, entries());
    onChange();
  }

  function addRow() {
    const hints = HINTS[element.children.length];
    const onkeydown = (event) => {
      if (event.key !== "Enter" || isComposing(event)) return;
      if (item.nextElementSibling) item.nextElementSibling.querySelector("input").focus();
      else onLast();
    };
    const onpaste = (event) => {
      const text = event.clipboardData.getData("text").trim();
      if (name.value || !/[\n\t,;|:]/.test(text)) return;
      event.preventDefault();
      compute("code-book", { text }).then((reply) => add(reply.categories));
    };
    const remove = () => {
      const next = item.nextElementSibling;
      if (next) item.remove();
      (next ?? item).querySelector("input").focus();
      changed();
    };
    const name = textInput({
      "aria-label": "Category",
      maxlength: 200,
      placeholder: hints ? `Such as ${hints[0]}` : "Another category",
      onkeydown,
      onpaste,
    });
    const description = textInput({ "aria-label": "Description", onkeydown });
    const examples = textArea("", {
      "aria-label": "Examples",
      rows: 5,
      placeholder: "Texts that belong here, one on each line",
      hidden: true,
    });
    const showExamples = () => {
      examples.hidden = !examples.hidden;
      toggle.ariaExpanded = String(!examples.hidden);
      examples.focus();
    };
    const toggle = h("button.link", {
      type: "button",
      "aria-expanded": "false",
      onclick: showExamples,
    });
    const redraw = () => {
      const size = linesOf(examples).length;
      fill(toggle, size ? count(size, "example") : "Add examples");
      // The hint's description would not suit the user's own name.
      description.placeholder = hints && !name.value ? `Optional: ${hints[1]}` : OPTIONAL;
    };
    const place = h("small", { dir: "auto" });
    const cross = { type: "button", tabindex: "-1", "aria-label": "Remove this category" };
    const item = h(
      "li",
      { oninput: redraw },
      name,
      description,
      toggle,
      h("button.plain", { ...cross, onclick: remove }, "×"),
      examples,
      place,
    );
    let rest = {}; // A code book's code and parent.
    rows.set(item, {
      read: () => ({
        ...rest,
        name: name.value.trim(),
        description: description.value.trim(),
        examples: linesOf(examples),
      }),
      write(entry) {
        rest = entry;
        fill(
          place,
          entry.code ? `Code ${entry.code}. ` : null,
          entry.parent ? `Under ${entry.parent}` : null,
        );
        name.value = entry.name;
        description.value = entry.description ?? "";
        examples.value = entry.examples?.join("\n") ?? "";
        redraw();
      },
    });
    redraw();
    element.append(item);
    return item;
  }

  /**
   * Each goes into the row of its name, which keeps what the entry lacks, or else an empty row.
   * @param {Entry[]} added
   */
  function add(added) {
    const known = all();
    const placeOf = (name) =>
      known.findIndex((each) => each.name.toLowerCase() === name.toLowerCase());
    for (const entry of added) {
      const place = [placeOf(entry.name), placeOf("")].find((x) => x >= 0) ?? known.length;
      const given = Object.entries(entry).filter(([, value]) => value.length);
      known[place] = { ...known[place], ...Object.fromEntries(given), name: entry.name };
      rows.get(element.children[place] ?? addRow()).write(known[place]);
    }
    changed();
  }

  /** Begin with what was typed before a reload, or else with these. */
  const open = (suggested) => add(recalled(kept) ?? suggested);

  return { element, entries, add, open };
}
