// A project's files and questions, and how the open one is read.

import { edit, latest, state } from "../api.js";
import {
  actions,
  ask,
  button,
  count,
  field,
  fill,
  h,
  heading,
  number,
  select,
  table,
  whenChanged,
} from "../dom.js";
import { columnsPanel } from "./columns.js";
import { chooseFile, open } from "./home.js";

/** Each file with its audit, and whether it is in the report. `files` is the server's list. */
export function filesTable(files) {
  const onchange = () => {
    const left_out = files.filter((_, place) => !boxes[place].checked).map((each) => each.name);
    edit("choose_files", { left_out });
  };
  const boxes = files.map(({ is_left_out: isLeftOut, is_open: disabled }) =>
    h("input", { type: "checkbox", checked: !isLeftOut, disabled, onchange }),
  );
  const line = ({ name, path, is_open: isOpen, error, rows, audited, to_do }, place) => {
    const audit = to_do ? `${number(to_do)} to do` : audited ? count(audited, "row") : "None";
    const go = {
      type: "button",
      "aria-label": `Open ${name}`,
      onclick: () => open("project/file", path),
    };
    return h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        h("label.inline", { title: path }, boxes[place], h("bdi", {}, name)),
        error && h("p.problem", {}, `It is left out. ${error}`),
      ),
      h("td", {}, rows !== null && number(rows)),
      h("td", {}, rows !== null && audit),
      h("td", {}, isOpen ? h("span.quiet", {}, "This one") : h("button.link", go, "Open")),
    );
  };
  return (
    files.length > 1 &&
    h(".files", {}, table(["In the report", "Rows", "Audit", ""], files.map(line)))
  );
}

function addQuestion({ columns, asked, label, other_questions: likely }) {
  const free = columns.filter((name) => !asked.includes(name) && name !== label);
  const text = select(
    free.map((name) => [name, name]),
    likely[0],
    { required: true },
  );
  const same = h("input", { type: "checkbox" });
  const fields = [
    field("The column of its texts", text),
    h("label.inline", {}, same, "Start from this question's categories"),
  ];
  ask("Add a question", fields, "Set it up", () => {
    // What was typed for a question that was never started does not belong to this one.
    for (const key of Object.keys(sessionStorage))
      if (/^(drafts|other) /.test(key)) sessionStorage.removeItem(key);
    location.hash = "";
    return edit("add_question", { text: [text.value], same_categories: same.checked });
  });
}

export function filePage(root) {
  const [files, aside, get] = [h(""), h("p.quiet"), latest()];
  let preview;

  function show(found) {
    const rows = (preview = found).set_aside;
    fill(
      aside,
      rows > 0 &&
        `Set aside, for having several categories: ${count(rows, "label")}. Those rows are offered again. Allow any number to have their labels back.`,
    );
  }

  const columns = columnsPanel(() => {}, show);
  const addFile = () => chooseFile("Add a file", (file) => open("project/file", file));
  fill(
    root,
    heading(
      h("bdi", {}, state.status.file),
      "Change anything here, and each row keeps its label. Other text columns end an audit. Every change can be undone.",
    ),
    h(
      "section.card",
      {},
      h("h2", {}, "Which columns hold the text?"),
      columns.element,
      h(".options-line", {}, columns.kinds, aside),
    ),
    h(
      ".halves",
      {},
      h(
        "section.card",
        {},
        h("h2", {}, "Next month's file"),
        h(
          "p",
          {},
          "The same model fills it in, with no new labels. Each file has its own audit, and the report compares them.",
        ),
        files,
        actions(
          button(".primary", addFile, "Add a file…"),
          h("a.button", { href: "#finish" }, "Download this one"),
        ),
      ),
      h(
        "section.card",
        {},
        h("h2", {}, "Another question"),
        h(
          "p",
          {},
          "Another column of texts gets its own categories, label column, audit and report. The download fills in all of them.",
        ),
        actions(button("", () => preview && addQuestion(preview), "Add a question…")),
      ),
    ),
    actions(button("", () => edit("close"), "Close the project")),
  );
  const showFiles = whenChanged(
    () => state.status.revision,
    async () => fill(files, filesTable((await get("files")).files)),
  );
  return {
    update() {
      columns.update();
      showFiles();
    },
  };
}
