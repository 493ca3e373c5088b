// Building elements. A string always becomes a text node, so no text is ever read as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

/** An element from "tag.class.class", its attributes and its children. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  return build(element, attributes, children);
}

/** One of the elements of index.html. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace an element's children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((x) => x != null && x !== false));
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, key);
export const button = (classes, onclick, ...children) =>
  h(`button${classes}`, { type: "button", onclick }, ...children);
export const field = (name, input) => h("label.field", {}, h("span", {}, name), input);
export const heading = (title, lead) => h(".heading", {}, h("h1", {}, title), h("p", {}, lead));
export const empty = (title, text, ...buttons) =>
  h(".card.empty", {}, h("h2", {}, title), h("p", {}, text), actions(buttons));
export const waiting = (text) => h(".waiting", { role: "status" }, h("span.spinner"), text);

export const textInput = (attributes) =>
  h("input", { type: "text", dir: "auto", autocomplete: "off", ...attributes });

export function textArea(value, attributes) {
  return Object.assign(h("textarea", { dir: "auto", ...attributes }), { value });
}
export const linesOf = (area) => area.value.split("\n").filter((line) => line.trim());

/** A select of [value, name] pairs. Those with a third item go into a group of that name. */
export function select(pairs, chosen, attributes) {
  const option = ([value, name]) => h("option", { value, selected: value === chosen }, name);
  const groups = groupsOf(pairs, (pair) => pair[2]).map(([label, members]) =>
    label ? h("optgroup", { label }, members.map(option)) : members.map(option),
  );
  return h("select", attributes, groups);
}

/**
 * Pairs of a name and its items, in the order in which the names first occur.
 * @returns {[string, any[]][]}
 */
export function groupsOf(items, nameOf) {
  const names = [...new Set(items.map((item) => nameOf(item) || ""))];
  return names.map((name) => [name, items.filter((item) => (nameOf(item) || "") === name)]);
}

/** A function that runs `action` whenever `signature` gives something new, and the first time. */
export function whenChanged(signature, action) {
  let last;
  return () => {
    const now = JSON.stringify(signature());
    if (now !== last) {
      last = now;
      action();
    }
  };
}

export const isTyping = (event) =>
  event.target.matches("select, textarea, input:not([type=checkbox], [type=radio])");
// Safari ends a composition before the Enter that ended it arrives, and marks that key only by 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;
export const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;
export const focusMain = () => byId("main").focus({ preventScroll: true });

/** The place, from 0, that a key from 1 to 9 or 0 stands for. French keyboards need the code. */
export function placeOf(event) {
  const digit = /^\d$/.test(event.key) ? event.key : event.code.match(/^Digit(\d)$/)?.[1];
  return digit === undefined ? null : (Number(digit) + 9) % 10;
}
export const keyOf = (place) => String((place + 1) % 10);

/** Show a modal dialog, which is removed when it closes. */
export function dialog(title, ...children) {
  const onclose = () => {
    element.remove();
    if (document.activeElement === document.body) focusMain();
  };
  const element = h("dialog", { "aria-label": title, onclose }, h("h2", {}, title), children);
  document.body.append(element);
  element.showModal();
  return element;
}

/** A button that closes the dialog that it is in. */
export const closer = (name = "Cancel") =>
  button("", (event) => event.target.closest("dialog").close(), name);
export const actions = (...buttons) => h(".actions", {}, buttons);

/** A table of figures, with these headings. */
export const table = (names, lines) =>
  h(
    ".wide-table",
    { tabindex: "0" },
    h(
      "table.shares",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          names.map((name) => h("th", {}, name)),
        ),
      ),
      h("tbody", {}, lines),
    ),
  );

/** A dialog with a form. It stays open, and shows the message, if `action` fails. */
export function ask(title, children, verb, action, kind = ".primary") {
  const problem = h("p.problem", { role: "alert" });
  const submit = h(`button${kind}`, { type: "submit" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await action();
      element.close();
    } catch (error) {
      fill(problem, error.message);
      submit.ariaBusy = null;
    }
  };
  const form = h("form", { onsubmit }, children, problem, actions(submit, closer()));
  const element = dialog(title, form);
  return element;
}
