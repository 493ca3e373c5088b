// The frame around the pages: navigation, banners, the status bar, undo and the shared keys.
// A page is a function that fills an element, and returns a `Page`.

import { RequestError, edit, get, recalled, remember, state, subscribe } from "./api.js";
import {
  actions,
  button,
  byId,
  closer,
  count,
  dialog,
  fill,
  focusMain,
  h,
  hasModifier,
  isComposing,
  isTyping,
  number,
  percent,
  select,
  waiting,
  whenChanged,
} from "./dom.js";
import { flip, toast } from "./parts.js";
import { accuracyPage } from "./views/accuracy.js";
import { bulkPage } from "./views/bulk.js";
import { categoriesPage } from "./views/categories.js";
import { codersPage } from "./views/coders.js";
import { filePage } from "./views/file.js";
import { finishPage } from "./views/finish.js";
import { homePage } from "./views/home.js";
import { labelPage } from "./views/label.js";
import { reportPage } from "./views/report.js";
import { reviewPage } from "./views/review.js";
import { teacherPage } from "./views/teacher.js";
import { setupPage } from "./views/setup.js";

const POLL_MILLISECONDS = 1000;
const TABS = {
  file: "File",
  label: "Label",
  bulk: "In bulk",
  review: "Review",
  categories: "Categories",
  teacher: "Language model",
  coders: "Colleagues",
  accuracy: "Accuracy",
  report: "Report",
  finish: "Finish",
};
/** @type {Record<string, (root: HTMLElement) => Page>} */
const PAGES = {
  file: filePage,
  label: (root) => labelPage(root, "label"),
  skipped: (root) => labelPage(root, "skipped"),
  audit: (root) => labelPage(root, "audit"),
  audited: (root) => reviewPage(root, true),
  bulk: bulkPage,
  review: (root) => reviewPage(root, false),
  categories: categoriesPage,
  teacher: teacherPage,
  coders: codersPage,
  accuracy: accuracyPage,
  report: reportPage,
  finish: finishPage,
};
const TAB_OF = { audit: "accuracy", audited: "accuracy", skipped: "label" };
const COMMAND = navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl";
/** @type {[string[], string][]} */
const KEYS = [
  [["Enter"], "Confirm the guess, or the rows that are ticked"],
  [["1", "…", "9", "0"], "Choose that category, or tick that row"],
  [["a", "…", "z"], "Find a category by its name, or add one"],
  [["/"], "The same, for a name that starts with a digit"],
  [["↑", "↓"], "Move through the list"],
  [["→"], "Skip this row"],
  [["←"], "Undo, while you label"],
  [[COMMAND, "Z"], "Undo this tab's last change, on any page"],
  [[COMMAND, "Shift", "Z"], "Redo"],
  [["[", "]"], "Go to the previous or the next page"],
];

const dismissed = new Set(recalled("dismissed"));
/** @type {Page} */
let page = {};

function pageName() {
  if (!state.status.file) return "home";
  if (!state.status.started) return "setup";
  if (!state.status.texts) return "file";
  const name = location.hash.slice(1);
  return Object.hasOwn(PAGES, name) ? name : "label";
}
const tabName = () => TAB_OF[pageName()] ?? pageName();

// A page starts afresh when its rows are others. Those that choose the columns follow by themselves.
const place = () => [
  pageName(),
  state.status.folder,
  state.status.reading?.slice(0, ["setup", "file"].includes(pageName()) ? 1 : undefined),
];

const route = whenChanged(place, () => {
  const name = pageName();
  const link = ([id, title]) =>
    h(
      "a",
      { href: `#${id}`, onclick: focusMain, "aria-current": id === tabName() && "page" },
      title,
    );
  fill(byId("pages"), state.status.started && Object.entries(TABS).map(link));
  document.title = [state.status.file, TABS[tabName()], "simplextune"].filter(Boolean).join(" · ");
  document.querySelector("dialog")?.close();
  const root = h(`.page.${name}-page`);
  fill(byId("main"), root);
  byId("scroller").scrollTop = 0;
  focusMain();
  page = {}; // A page may bring a new status while it is being built.
  page = (PAGES[name] ?? (name === "home" ? homePage : setupPage))(root);
});

const banner = (kind, title, text, action) =>
  h(
    `.banner.${kind}`,
    { role: kind === "bad" ? "alert" : "status" },
    h("p", {}, title && h("b", {}, `${title} `), text),
    action,
  );

const showBanners = whenChanged(
  () => [
    state.link,
    state.status?.error,
    state.status?.is_slow,
    state.status?.training?.error,
    state.status?.notices,
    dismissed.size,
  ],
  () => {
    const { error, is_slow, training, notices = [] } = state.status ?? {};
    const retry = () => button("", () => edit("learner.retry").then(focusMain), "Try again");
    const dismiss = (text) => () => {
      remember("dismissed", [...dismissed.add(text)]);
      showBanners();
      focusMain();
    };
    const lost = {
      down: [
        "simplextune has stopped.",
        "Everything that this page showed as saved is safe. To go on, run the same command again in your terminal.",
      ],
      refused: [
        "This tab is out of date.",
        "simplextune was started again, with a new address. Use the tab that it opened, or the address in your terminal.",
      ],
    }[state.link];
    byId("main").inert = Boolean(lost);
    if (lost) document.querySelector("dialog")?.close();
    fill(
      byId("banners"),
      lost
        ? banner("bad", lost[0], lost[1])
        : [
            error &&
              banner(
                "bad",
                "There are no guesses, but your labels are still saved.",
                error,
                retry(),
              ),
            is_slow &&
              banner(
                "note",
                "The model that reads the texts is slow to arrive.",
                "It is downloaded the first time, so check your connection. You can label meanwhile.",
                retry(),
              ),
            training?.error &&
              banner("bad", "Training failed. Your labels are safe.", training.error, retry()),
            notices
              .filter((x) => !dismissed.has(x))
              .map((x) => banner("note", null, x, button(".plain", dismiss(x), "Dismiss"))),
          ],
    );
  },
);

/** What goes on in the background: a sentence, and a share, or true if its end is not known. */
function activity() {
  const { embedded, texts, training, error, started, teacher } = state.status;
  if (error || state.link !== "up" || !state.status.file) return [""];
  if (teacher.asking) {
    const [done, total] = teacher.asking;
    return [`Asking the language model: ${number(done)} of ${number(total)}`, done / (total || 1)];
  }
  if (!texts) return [""];
  if (embedded === null)
    return ["Loading the model that reads the texts. The first time, it is downloaded.", true];
  if (embedded < texts)
    return [`Reading the texts: ${number(embedded)} of ${number(texts)}`, embedded / texts];
  if (training.running && training.scored !== null)
    return [`Updating every row: ${percent(training.scored)}`, training.scored];
  if (training.only_scores) return ["Starting the model on the new rows", true];
  if (training.running) return ["Training in the background", true];
  if (training.usable) return [`Model trained on ${count(training.labels, "label")}`];
  return [started ? "Learning as you label" : "Your texts stay on this computer"];
}

const showActivity = whenChanged(activity, () => {
  const [text, share] = activity();
  const bar = typeof share === "number" && h("progress", { value: share, "aria-label": text });
  fill(byId("activity"), share === true && h("span.spinner"), h("span", {}, text), bar);
});

const showSaved = whenChanged(
  () => [["undo", "redo", "started", "file"].map((name) => state.status[name]), state.link],
  () => {
    const { undo: step, redo, started, file } = state.status;
    fill(byId("file"), file ?? "simplextune");
    fill(
      byId("saved"),
      step
        ? [h("b", {}, "Saved"), step.description]
        : started && "Each label is saved as you give it",
    );
    byId("undo").hidden = !step || state.link !== "up";
    byId("redo").hidden = !redo || state.link !== "up";
  },
);

const showQuestions = whenChanged(
  () => [state.status.questions, state.status.question],
  () => {
    const { questions = [], question } = state.status;
    const onchange = ({ target }) =>
      edit("open_question", { place: Number(target.value) }).finally(
        () => (target.value = state.status.question),
      );
    const chooser = h("label.inline", {}, "Question", select(questions, question, { onchange }));
    fill(byId("questions"), questions.length > 1 && chooser);
  },
);

function update() {
  showBanners();
  if (!state.status) return;
  route();
  showSaved();
  showQuestions();
  showActivity();
  page.update?.();
}

/** `verb` is "undo" or "redo". */
async function flipLast(verb) {
  const step = state.status[verb];
  if (state.saving) return;
  if (!step) return toast(`There is nothing to ${verb}.`);
  const { key } = await flip(step);
  focusMain();
  await page.undone?.(verb === "undo" ? key : null);
}
const undo = () => flipLast("undo");

function showKeys() {
  const key = (name) => (name === "…" ? name : h("kbd", {}, name));
  const list = h(
    "dl.keys",
    {},
    KEYS.map(([keys, text]) => [h("dt", {}, keys.map(key)), h("dd", {}, text)]),
  );
  const element = dialog("Keys", list, actions(closer("Close")));
  element.addEventListener("close", focusMain);
}

function takesKey(event) {
  const isFree = !isTyping(event);
  const step = isFree && !event.metaKey && { "[": -1, "]": 1 }[event.key];
  if (isFree && (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z")
    flipLast(event.shiftKey ? "redo" : "undo");
  else if (isFree && event.key === "?") showKeys();
  else if (step && state.status.started) {
    const names = Object.keys(TABS);
    location.hash = names[(names.indexOf(tabName()) + step + names.length) % names.length];
  } else return !hasModifier(event) && page.key?.(event, undo);
  return true;
}

async function poll() {
  await get("status").catch(() => {}); // `state.link` says what went wrong.
  setTimeout(poll, POLL_MILLISECONDS);
}

addEventListener("keydown", (event) => {
  const isOpen = state.status && state.link === "up" && !document.querySelector("dialog[open]");
  if (isOpen && !event.defaultPrevented && !isComposing(event) && takesKey(event))
    event.preventDefault();
});
// Any request that a page does not handle itself ends here.
addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message, true);
  if (event.reason instanceof RequestError) event.preventDefault();
});
addEventListener("hashchange", update);
byId("undo").addEventListener("click", undo);
byId("redo").addEventListener("click", () => flipLast("redo"));
byId("help").addEventListener("click", showKeys);
fill(byId("main"), waiting("Opening…"));
subscribe(update);
poll();
