// Requests to the server, and the project's status, which most replies carry.

const token = new URLSearchParams(location.search).get("token") ?? "";
const listeners = [];
let lastEdit = Promise.resolve(); // Edits are sent one after another, in the order of the user's.
let edits = 0; // Changes when an edit starts and when it ends.

/** What was typed or chosen in this tab, which outlasts a reload. */
export const recalled = (name) => JSON.parse(sessionStorage.getItem(name) ?? "null");
export const remember = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));

// The server lets each tab undo its own edits.
const tab = recalled("tab") ?? String(Math.random());
remember("tab", tab);

/**
 * No page is shown until there is a `status`.
 * `link` is "down" if nothing answers, and "refused" if the token is out of date.
 * @type {{status: Status, link: "up" | "down" | "refused", saving: number}}
 */
export const state = {
  status: /** @type {any} */ (null),
  link: "up",
  saving: 0,
};

export class RequestError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

export const subscribe = (listener) => listeners.push(listener);
const announce = () => listeners.forEach((listener) => listener());

function setLink(link) {
  if (state.link !== link) {
    state.link = link;
    announce();
  }
}

async function send(path, body) {
  const headers = {
    "X-Simplextune-Token": token,
    "X-Simplextune-Tab": tab,
    "Content-Type": "application/json",
  };
  const method = body ? "POST" : "GET";
  let response, content;
  try {
    response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) });
    content = await response.blob();
  } catch {
    setLink("down");
    throw new RequestError(
      `simplextune is not answering.${body ? " That may not have been saved." : ""}`,
      0,
    );
  }
  setLink(response.status === 403 ? "refused" : "up");
  if (response.ok) return content;
  const isExplained = content.type === "application/json";
  const message = isExplained && JSON.parse(await content.text()).error;
  throw new RequestError(
    message || "Something went wrong. The terminal has the details.",
    response.status,
  );
}

const isOlder = ({ folder, revision }) =>
  folder === state.status?.folder && revision < state.status?.revision;

export async function get(path, query = {}) {
  const before = edits;
  const reply = JSON.parse(await (await send(`${path}?${new URLSearchParams(query)}`)).text());
  // A status from before an edit must not replace the one that the edit brought.
  if (reply.status && before === edits && !isOlder(reply.status)) {
    state.status = reply.status;
    announce();
  }
  return reply;
}

/** A request with a body that is no edit, or that may take minutes. It holds nothing else up. */
export async function compute(path, body) {
  return JSON.parse(await (await send(path, body)).text());
}

export async function post(path, body = {}) {
  edits++;
  state.saving++;
  try {
    const sent = lastEdit.then(() => compute(path, body));
    lastEdit = sent.catch(() => {});
    const reply = await sent;
    state.status = reply.status;
    return reply;
  } finally {
    edits++;
    state.saving--;
    announce();
  }
}

/** Call one of the methods that api.py lists. */
export const edit = (name, values = {}) => post(`edit/${name}`, values);

/**
 * A `get` for one part of a page. A reply that a later call has overtaken never arrives.
 * With no path, nothing is asked.
 */
export function latest() {
  let turns = 0;
  return async (path, query = {}) => {
    const turn = ++turns;
    const reply = path && get(path, query);
    await Promise.allSettled([reply]);
    return turn === turns ? reply : new Promise(() => {});
  };
}

/**
 * Save labels for some rows. `choose` gives a row's category ids, or null to skip it.
 * With `then`, the name of a queue, the reply has its next row.
 * `sentiments` has those of some categories, by the row's key.
 * @param {string | null} then
 */
export function saveLabels(rows, choose, then = null, sentiments = {}) {
  const byKey = (value) => Object.fromEntries(rows.map((row) => [row.key, value(row)]));
  return post("labels", {
    decisions: byKey(choose),
    seen: byKey((row) => row.label),
    then,
    sentiments,
  });
}

/** The file's name without its extension and, if there are several questions, with the open one. */
export function stem(withQuestion = true) {
  const { file, questions, question } = state.status;
  const title = withQuestion && questions.length > 1 && new Map(questions).get(question);
  const name = String(file).replace(/\.[^.]+$/, "");
  return title
    ? `${name}-${title
        .replace(/[^\p{L}\d]+/gu, " ")
        .slice(0, 40)
        .trim()}`
    : name;
}

export async function download(what, name, query = {}) {
  const search = new URLSearchParams(query);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await send(`download/${what}?${search}`));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
