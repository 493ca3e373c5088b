// A project's files, and how the present one is read.

import { post, state } from "../api.js";
import { button, count, dialog, fill, h, heading } from "../dom.js";
import { columnsPanel } from "./columns.js";
import { fileBrowser, open, pathList } from "./home.js";

function addFile() {
  const cancel = h(
    ".actions",
    {},
    button("", () => box.close(), "Cancel"),
  );
  const choose = (file) => {
    box.close();
    open("project/file", file);
  };
  const box = dialog("Add a file", fileBrowser(choose), cancel);
  box.classList.add("wide");
}

export function filePage(root) {
  const others = h("");
  const aside = h("p.quiet");

  function show({ other_files: files, set_aside: rows }) {
    const choose = (place) => open("project/file", files[place]);
    fill(others, files.length > 0 && [h("p.quiet", {}, "Go back to:"), pathList(files, choose)]);
    fill(
      aside,
      rows > 0 &&
        `Set aside, for having several categories: ${count(rows, "label")}. Those rows are offered again. Allow any number to have their labels back.`,
    );
  }

  const columns = columnsPanel(() => {}, show);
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
      "section.card",
      {},
      h("h2", {}, "Next month's file"),
      h("p", {}, "The same model fills it in, with no new labels. Each file has its own audit."),
      others,
      h(
        ".actions",
        {},
        button(".primary", addFile, "Add a file…"),
        h("a.button", { href: "#finish" }, "Download this one"),
        button(".plain", () => post("project/close"), "Close the project"),
      ),
    ),
  );
  return { update: columns.update };
}
