// For someone who has no categories yet: themes of the texts, to name or to discard.

import { get, state } from "../api.js";
import { button, fill, h, percent, select, textInput, waiting } from "../dom.js";
import { excerpt } from "../parts.js";

const COUNTS = ["4", "6", "8", "12", "16", "24"].map((each) => [each, `${each} themes`]);

/** `onNamed` gets a name and a description. */
export function themesPanel(onNamed) {
  const element = h(".themes");
  let size = "8";
  let isWanted = false;
  let isLoading = false;

  function reset() {
    isWanted = false;
    fill(
      element,
      h(
        "p",
        {},
        h("span.quiet", {}, "Not sure yet? "),
        button(".link", find, "Find themes in the texts"),
      ),
    );
  }

  function find() {
    isWanted = true;
    fill(element, waiting("Reading the texts to find their themes…"));
    update();
  }

  async function update() {
    if (!isWanted || isLoading) return;
    if (state.status.error) return reset();
    isLoading = true;
    const { themes } = await get("themes", { count: size }).finally(() => (isLoading = false));
    if (!themes || !isWanted) return; // The next status asks again.
    isWanted = false;
    const onchange = (event) => {
      size = event.target.value;
      addNamed();
      find();
    };
    const about = themes.length
      ? "Name the themes that are useful to you, and discard the rest."
      : "Choose a column of text first.";
    fill(
      element,
      h(
        ".themes-head",
        {},
        h("p", {}, about),
        select(COUNTS, size, { "aria-label": "Number of themes", onchange }),
      ),
      h("ul", {}, themes.map(card)),
    );
    element.querySelector("input")?.focus();
  }

  function card({ share, key_words: words, examples }) {
    const name = textInput({
      "aria-label": `A name for the theme ${words.join(", ")}`,
      placeholder: "Name it",
      maxlength: 200,
      required: true,
    });
    const close = () => {
      const next = item.nextElementSibling ?? item.previousElementSibling;
      item.remove();
      if (next) return next.querySelector("input").focus();
      reset();
      element.querySelector("button").focus();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      const typed = name.value.trim();
      onNamed(typed, [typed, ...words.filter((word) => word !== typed.toLowerCase())].join(", "));
      close();
    };
    const item = h(
      "li",
      {},
      h(
        "p.theme-title",
        {},
        h("b", { dir: "auto" }, words.join(", ") || "No key words"),
        h("span.quiet", {}, percent(share)),
      ),
      h(
        ".examples",
        {},
        examples.map((text) => excerpt(text)),
      ),
      h(
        "form.actions",
        { onsubmit },
        name,
        h("button", { type: "submit" }, "Add"),
        button(".plain", close, "Discard"),
      ),
    );
    return item;
  }

  /** Add the themes that were given a name, though Add was not pressed. */
  function addNamed() {
    for (const form of element.querySelectorAll("form")) {
      if (form.querySelector("input").value.trim()) form.requestSubmit();
    }
  }

  reset();
  return { element, update, reset, addNamed };
}
