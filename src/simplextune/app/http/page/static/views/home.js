// Choosing a file, or a project that was open before.

import { get, post } from "../api.js";
import {
  actions,
  ask,
  button,
  closer,
  dialog,
  fill,
  h,
  heading,
  textInput,
  waiting,
} from "../dom.js";
import { readingFields } from "./columns.js";

const nameOf = (path) => path.split(/[\\/]/).at(-1);
const entry = (onclick, name, aside) =>
  h("li", {}, button(".plain", onclick, h("bdi.name", {}, name), h("span.quiet", {}, aside)));

/** Open a file with this request. If it cannot be read, the user can say how to read it. */
export async function open(request, file, folder) {
  try {
    await post(request, { file, folder });
  } catch (error) {
    if (error.code !== 400) throw error;
    const plain = ({ message }) => message.replaceAll(" on the File page", "");
    const reading = readingFields();
    const box = ask(
      `Cannot open ${nameOf(file)}`,
      h(".controls", {}, reading.fields),
      "Try again",
      () =>
        post(request, { file, folder, ...reading.read() }).catch((again) => {
          throw new Error(plain(again));
        }),
    );
    fill(box.querySelector(".problem"), plain(error));
  }
}

/** The folders of this computer. `onChoose` gets a file's path, and `onList` each reply. */
function fileBrowser(onChoose, onList = (_) => {}) {
  const path = textInput({ "aria-label": "A folder or a file" });
  const list = h("ul.file-list.scrolls", {}, waiting("Looking for files…"));
  const onsubmit = async (event) => {
    event.preventDefault();
    const typed = path.value.trim().replace(/^"(.*)"$/, "$1"); // Windows copies a path in quotes.
    await show(typed).catch((error) => {
      if (!/\.\w+$/.test(typed)) throw error;
      return onChoose(typed);
    });
  };

  async function show(wanted = "") {
    const reply = await get("folder", { path: wanted });
    const { parent, entries } = reply.folder;
    const item = (each) =>
      each.is_folder
        ? entry(() => show(each.path), each.name, "Folder")
        : entry(() => onChoose(each.path), each.name, "Open");
    path.value = reply.folder.path;
    fill(
      list,
      parent && entry(() => show(parent), "↑ Up one folder"),
      entries.map(item),
      !entries.length && h("li.quiet", {}, "This folder has no spreadsheet."),
    );
    onList(reply);
  }

  show();
  const go = h("button", { type: "submit" }, "Go");
  return h(".browser", {}, h("form.actions", { onsubmit }, path, go), list);
}

/** Ask for a file in a dialog. `onChoose` gets its path. */
export function chooseFile(title, onChoose) {
  const choose = (file) => {
    box.close();
    onChoose(file);
  };
  const box = dialog(title, fileBrowser(choose), actions(closer()));
  box.classList.add("wide");
}

export function homePage(root) {
  const projects = h("section.card");
  const showRecent = ({ recent }) => {
    const item = ({ file, folder }) =>
      entry(() => open("project/open", file, folder), nameOf(file), file);
    const list = h("ul.file-list", {}, recent.map(item));
    fill(
      projects,
      recent.length > 0 && [
        h("h2", {}, "Recent projects"),
        h("p.quiet", {}, "For next month's file, open its project, and add it under File."),
        list,
      ],
    );
  };
  const browser = fileBrowser((file) => open("project/open", file), showRecent);
  fill(
    root,
    heading(
      "Categorise a spreadsheet",
      "Choose a file with a text in each row. It is never changed, and it stays on this computer.",
    ),
    projects,
    h("section.card", {}, h("h2", {}, "Choose a file"), browser),
  );
  return {};
}
