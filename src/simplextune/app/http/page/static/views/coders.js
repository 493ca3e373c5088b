// Colleagues: sheets to hand out and take back, their agreement, and the rows to settle.

import { download, edit, latest, saveLabels, state, stem } from "../api.js";
import { changeLabel } from "../correcting.js";
import {
  ask,
  button,
  count,
  field,
  fill,
  h,
  heading,
  number,
  percent,
  table,
  textInput,
  whenChanged,
} from "../dom.js";
import { excerpt, place, tags } from "../parts.js";
import { chooseFile } from "./home.js";

const takeBack = () =>
  chooseFile("Choose the filled sheet", (path) => {
    const name = textInput({ required: true, maxlength: 200 });
    ask("Take back a sheet", field("Who filled it in?", name), "Take it", () =>
      edit("coders.take_back", { path, name: name.value }),
    );
  });

function agreementTable({ model, categories = {}, ...people }) {
  const cells = (score) =>
    [score ? percent(score.agreement) : "", score?.alpha?.toFixed(2) ?? ""].map((text) =>
      h("td", {}, text),
    );
  const line = (selector, name, own, models) =>
    h(
      selector,
      {},
      h("th", { scope: "row" }, h("bdi", {}, name)),
      h("td", {}, number(own.rows)),
      cells(own),
      model && cells(models),
    );
  const names = [
    "Category",
    "Rows",
    "People agree",
    "Alpha",
    ...(model ? ["The model agrees", "Its alpha"] : []),
  ];
  return [
    h("h2", {}, "Agreement"),
    table(names, [
      line("tr.parent", "In all", people, model),
      Object.entries(categories).map(([name, own]) =>
        line("tr", name, own, model?.categories?.[name]),
      ),
    ]),
    h(
      "p.quiet",
      {},
      "Krippendorff's alpha is 1 for full agreement and 0 for chance. ",
      model &&
        `The model's figures are for its guesses on ${count(model.rows, "row")}, from before it saw their labels.`,
    ),
  ];
}

function dispute([row, given]) {
  const settle = (ids) => saveLabels([row], () => ids);
  const choice = ([name, ids]) =>
    h(
      "p.verdict",
      {},
      h("span.quiet", {}, h("bdi", {}, name), " chose"),
      tags(ids),
      button(".link", () => settle(ids), "Use this"),
    );
  return h(
    "li",
    {},
    h(
      ".subject",
      {},
      excerpt(row.text),
      h("small", {}, place(row)),
      Object.entries(given).map(choice),
    ),
    h(
      ".actions",
      {},
      button(".plain", () => changeLabel({ ...row, guess: null }, settle), "Another…"),
    ),
  );
}

export function codersPage(root) {
  const size = h("input", { type: "number", min: 1, value: 100, required: true });
  const [taken, agreement, disputes] = [h("p.quiet"), h("section.card"), h("")];
  const get = latest();
  const onsubmit = (event) => {
    event.preventDefault();
    download("form", `${stem()}-to-label.xlsx`, { size: size.value });
  };
  fill(
    root,
    heading(
      "Colleagues",
      "Give each of them the same sheet of random rows, which shows no label or guess. Labels that they agree on are used, and you settle the rest.",
    ),
    h(
      "section.card",
      {},
      h(
        "form.actions.bottom",
        { onsubmit },
        field("Rows", size),
        h("button", { type: "submit" }, "Download a sheet"),
        button(".primary", takeBack, "Take back a sheet…"),
      ),
      taken,
    ),
    agreement,
    disputes,
  );

  async function show() {
    const reply = await get("coders");
    const counts = Object.entries(reply.counts).map(
      ([name, rows]) => `${name}: ${count(rows, "label")}.`,
    );
    fill(taken, counts.length > 0 && counts.join(" "));
    fill(agreement, reply.agreement && agreementTable(reply.agreement));
    fill(
      disputes,
      reply.to_settle.length > 0 && [
        h("h2.group", {}, `To settle (${number(reply.to_settle.length)})`),
        h("ul.card.flush.reviews", {}, reply.to_settle.map(dispute)),
      ],
    );
  }

  return { update: whenChanged(() => state.status.revision, show) };
}
