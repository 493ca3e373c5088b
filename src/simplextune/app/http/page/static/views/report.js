// The report: findings, shares, groups and quotes. Every figure is the server's, and opens its rows.

import { edit, get, latest, saveLabels, state } from "../api.js";
import { SENTIMENTS, changeLabel, sentimentFields } from "../correcting.js";
import {
  actions,
  button,
  closer,
  count,
  dialog,
  empty,
  field,
  fill,
  groupsOf,
  h,
  heading,
  number,
  select,
  table,
  waiting,
  whenChanged,
} from "../dom.js";
import { ensureModel, excerpt, modelState, place, tags, trainingProgress } from "../parts.js";
import { filesTable } from "./file.js";
import { open } from "./home.js";

const PAGE = 50;
const MOST_ROWS = 1000;
const MOST_CHANGES = 6;
const ARROWS = { 1: " ▲", "-1": " ▼", 0: "" };

const titleOf = (rows) => rows.category ?? rows.parent ?? rows.sentiment;

/** A row behind a figure. A correction makes it the user's label. */
function rowItem(element, row) {
  const save = async (ids, sentiments = {}) => {
    await saveLabels([row], () => ids, null, { [row.key]: sentiments });
    row = {
      ...row,
      label: [...ids].sort(),
      by: "",
      sentiments: { ...row.sentiments, ...sentiments },
    };
    rowItem(element, row);
  };
  const whose = row.label ? [h("bdi", {}, row.by || "You"), " chose"] : "The model guesses";
  const ids = row.label ?? row.guess;
  const verdict = h(
    "p.verdict",
    {},
    h("span.quiet", {}, `${place(row)}. `, whose),
    ids && tags(ids),
  );
  return fill(
    element,
    h(".subject", {}, excerpt(row.text), verdict, sentimentFields(row, save)),
    h(
      ".actions",
      {},
      button(".plain", () => changeLabel(row, save), "Change…"),
    ),
  );
}

function showRows(figure) {
  const list = h("", {}, waiting("Finding the rows…"));
  const title = [figure.category ?? figure.parent, figure.sentiment, figure.group].filter(Boolean);
  const box = dialog(title.join(" · "), list, actions(closer("Close")));
  box.classList.add("wide");

  async function load(size) {
    const reply = await get("report/rows", { ...figure, count: size });
    const more =
      reply.has_more && size < MOST_ROWS && button(".link", () => load(2 * size), "Show more");
    fill(
      list,
      h(
        "p.quiet",
        {},
        `${count(reply.total, "row is", "rows are")} labelled or guessed so. A share can differ, as it allows for the model's mistakes.`,
      ),
      h(
        "ul.reviews.scrolls",
        {},
        reply.rows.map((row) => rowItem(h("li"), row)),
        more && h("li", {}, more),
      ),
    );
  }
  load(PAGE);
}

const figureButton = (figure, text, group = {}) =>
  h(
    "button.link",
    {
      type: "button",
      title: figure.span || null,
      onclick: () => showRows({ ...figure.rows, ...group }),
    },
    text,
  );

/** A table with a line for each parent and category. `figures` has one of each line. */
function outline(names, figures, cellsOf) {
  const hasParents = figures.some((each) => each.rows.parent);
  const line = ({ rows }, place) =>
    h(
      rows.category && hasParents ? "tr.child" : rows.category ? "tr" : "tr.parent",
      {},
      h("th", { scope: "row" }, h("bdi", {}, titleOf(rows))),
      cellsOf(place),
    );
  return table(["Category", ...names], figures.map(line));
}

function shares({ lines, is_exact: isExact }) {
  const most = Math.max(0.01, ...lines.map(({ share }) => share.high ?? share.estimate));
  const hasSpans = !isExact && lines[0].span;
  const cells = (place) => {
    const line = lines[place];
    const { estimate, low, high } = line.share;
    const range = hasSpans && h("span.range", { "--low": low / most, "--high": high / most });
    return [
      h("td.plot", {}, h("span.bar", { "--share": estimate / most }, range)),
      h("td", {}, figureButton(line, line.text), hasSpans && h("small", {}, line.span)),
      !isExact && h("td", {}, `≈ ${number(line.estimated)}`),
      h("td", {}, figureButton(line, number(line.counted))),
    ];
  };
  const estimates = isExact ? ["Share"] : ["Estimated share", "Estimated rows"];
  const names = ["", ...estimates, "Rows as filled in"];
  return h(
    "section.card",
    {},
    h("h2", {}, "Shares"),
    hasSpans && h("p.quiet", {}, "Under each share is its 95% interval."),
    outline(names, lines, cells),
  );
}

/** Go to a page of one of the project's files. */
async function goTo(page, file) {
  if (!file.is_open) await open("project/file", file.path);
  location.hash = page;
}

function sentiments({ lines }, files) {
  const lacking = (file) =>
    h(
      "p.quiet",
      {},
      `They are a guess in ${file.name} until ${count(file.lack_sentiment, "more audited row has", "more audited rows have")} yours. `,
      button(".link", () => goTo("audited", file), "Audit its sentiments"),
    );
  const own = lines.filter((line) => line.sentiments.length);
  const cell = (each) => h("td", {}, figureButton(each, each.text), h("small", {}, each.span));
  const isGuess = !own[0]?.sentiments[0].span;
  const title = ["Sentiment, as a share of all rows", isGuess && h("span.badge", {}, "guess")];
  return (
    own.length > 0 &&
    h(
      "section.card",
      {},
      h("h2", {}, title),
      files.filter((each) => each.lack_sentiment).map(lacking),
      outline(SENTIMENTS, own, (place) => own[place].sentiments.map(cell)),
    )
  );
}

function grouping({ by, title, said, groups, lines }) {
  const cell = (each, place) =>
    h(
      "td",
      {},
      figureButton(each, each.text + ARROWS[each.direction], { by, group: groups[place].name }),
      h("small", {}, each.span),
    );
  const names = groups.map(({ name, rows, is_guess: isGuess }) => [
    h("bdi", {}, name),
    h("small", {}, count(rows, "row"), isGuess && ", a guess"),
  ]);
  return h(
    "section.card.grouping",
    {},
    h("h2", {}, "By ", h("bdi", {}, title)),
    h("p", {}, said.slice(0, 1 + MOST_CHANGES).join(" ")),
    outline(
      names,
      lines.map(([first]) => first),
      (place) => lines[place].map(cell),
    ),
  );
}

function quotes(listed) {
  const item = ({ id, text, groups, sentiment, unchecked }) => {
    const about = [sentiment, id, ...Object.values(groups), unchecked].filter(Boolean).join(" · ");
    const swap = button(".link", () => edit("swap_quote", { id }), "Swap");
    return h("li", {}, h(".subject", {}, excerpt(text), h("small", { dir: "auto" }, about)), swap);
  };
  const group = ([name, members]) => [
    h("h3", { dir: "auto" }, name),
    h("ul", {}, members.map(item)),
  ];
  return h(
    "section.card.quotes",
    {},
    h("h2", {}, "Quotes"),
    h("p.quiet", {}, "Read them first. Those marked as unchecked rest on the model's guess."),
    groupsOf(listed, (x) => x.category).map(group),
  );
}

function choices({ files, columns }) {
  const onchange = async () => {
    const by = selects.map((each) => each.value).filter(Boolean);
    await edit("choose_report", { by, sentiment: box.checked }).catch((error) => {
      selects.forEach((each, place) => (each.value = state.status.by[place] ?? ""));
      throw error;
    });
  };
  const pairs = columns.map((name) => [name, name]);
  const none = (place) => [
    "",
    files.filter((x) => x.rows).length > 1 && !place ? "The file" : "Nothing",
  ];
  const selects = [0, 1].map((place) =>
    select([none(place), ...pairs], state.status.by[place], { onchange }),
  );
  const box = h("input", { type: "checkbox", checked: state.status.sentiment, onchange });
  return h(
    "section.card",
    {},
    filesTable(files),
    h(".controls", {}, field("Group by", selects[0]), field("And by", selects[1])),
    h("label.inline", {}, box, "Guess the sentiment on each of a row's categories"),
  );
}

export function reportPage(root) {
  const [controls, body] = [h(""), h(".page", {}, waiting("Working out the figures…"))];
  const [getFiles, getReport] = [latest(), latest()];
  let files; // None while they are asked for.
  const finish = h("a", { href: "#finish" }, "downloads");
  fill(
    root,
    heading("Report", [
      "Click a figure to see and correct its rows. The ",
      finish,
      " follow what you choose here.",
    ]),
    controls,
    body,
  );

  async function showControls() {
    files = null;
    const reply = await getFiles("files");
    files = reply.files;
    fill(controls, choices(reply));
    show();
  }

  async function show() {
    getReport(null); // Figures that are on their way are out of date.
    if (!files) return;
    const shown = files;
    const unfinished = files.find((each) => each.to_do);
    if (unfinished) {
      const title = ["The audit of ", h("bdi", {}, unfinished.name), " is not finished"];
      const link = button(".primary", () => goTo("audit", unfinished), "Go on with the audit");
      return fill(body, empty(title, "The report would show you its guesses.", link));
    }
    if (!state.status.training.current)
      return fill(body, h("section.card", {}, trainingProgress()));
    if (!body.querySelector(".shares")) fill(body, waiting("Working out the figures…"));
    try {
      const { report } = await getReport("report");
      const findings = report.findings.map((text) => h("li", {}, text));
      fill(
        body,
        h(
          "section.card",
          {},
          h("h2", {}, "Findings"),
          h("ul.findings", {}, findings),
          h("p.quiet", {}, report.notes.join(" ")),
        ),
        shares(report),
        sentiments(report, shown),
        report.groupings.map(grouping),
        quotes(report.quotes),
      );
    } catch (error) {
      fill(body, empty("There is no report with these choices", error.message));
    }
  }

  let revision;
  const refresh = whenChanged(modelState, () => {
    if (revision === state.status.revision) return show();
    revision = state.status.revision;
    return showControls();
  });
  ensureModel(true);
  return {
    update() {
      if (document.querySelector("dialog[open]")) return; // Corrections are learnt all at once.
      ensureModel();
      refresh();
    },
  };
}
