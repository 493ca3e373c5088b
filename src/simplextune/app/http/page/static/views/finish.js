// The files to take away.

import { download, state, stem } from "../api.js";
import { button, count, fill, h, heading, number, percent, whenChanged } from "../dom.js";
import { ensureModel, readingNote, trainingProgress } from "../parts.js";

export function finishPage(root) {
  const { questions, table_suffix: suffix } = state.status;
  const others = state.status.reported_files - 1;
  const model = h("section.card.readiness");
  const reportNote = h("p.quiet");
  const amber = h("span");
  const needModel = [];
  let isImpatient = false;

  function downloadButton(classes, what, name, text) {
    const start = async () => {
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      await download(what, name).finally(() => (element.ariaBusy = null));
    };
    const element = button(classes, start, text);
    if (what !== "labels") needModel.push(element);
    return element;
  }

  const item = (title, about, ...buttons) =>
    h("li", {}, h(".subject", {}, h("h2", {}, title), about), h(".actions", {}, buttons));
  const report = `${stem()}${others ? `-and-${others}-more` : ""}-report`;
  const isWorkbook = suffix.startsWith(".xls");
  const folder = `${stem()}-model`;
  const quoted = /^[\w.-]+$/.test(folder) ? folder : "MODEL_FOLDER";
  fill(
    root,
    heading(
      "Finish",
      "Your original file is never changed. You can come back, label more, and download again.",
    ),
    model,
    h(
      "ul.card.flush.downloads",
      {},
      item(
        "Your file, filled in",
        h(
          "p",
          {},
          "Every row with its category, whether that is yours or the model's, and a confidence. ",
          questions.length > 1 &&
            "The other questions are filled in too, if their models are ready. ",
          amber,
        ),
        !isWorkbook &&
          downloadButton(".primary", "xlsx", `${stem(false)}-labelled.xlsx`, "Download for Excel"),
        downloadButton(
          isWorkbook ? ".primary" : "",
          "table",
          `${stem(false)}-labelled${suffix}`,
          isWorkbook ? "Download the workbook" : `As ${suffix.slice(1).toUpperCase()}`,
        ),
      ),
      item(
        "The report",
        [
          h(
            "p",
            {},
            "The findings, each category's share, the quotes and the method, to print or as a workbook. It has the files that are ticked under ",
            h("a", { href: "#report" }, "Report"),
            ".",
          ),
          reportNote,
        ],
        downloadButton("", "report", `${report}.html`, "Download the report"),
        downloadButton("", "workbook", `${report}.xlsx`, "As a workbook"),
      ),
      item(
        "The model",
        [
          h(
            "p",
            {},
            h("a", { href: "#file" }, "Next month's file"),
            " needs no download. For the command line, unzip it and run:",
          ),
          h("pre", {}, `simplextune predict ${quoted} new.xlsx --fill -o filled.xlsx`),
        ],
        downloadButton("", "model", `${folder}.zip`, "Download the model"),
      ),
      item(
        "Only your labels",
        h("p", {}, "Each text that you labelled, with its category. This needs no model."),
        downloadButton("", "labels", `${stem()}-labels.csv`, "Download the labels"),
      ),
    ),
  );

  function show() {
    const { training, audit, labelled, to_fill } = state.status;
    const isReady = training.current || (isImpatient && training.usable);
    needModel.forEach((each) => (each.disabled = !isReady));
    const hurry = () => {
      isImpatient = true;
      show();
      needModel[0].focus();
    };
    const ready = !to_fill
      ? "Every row has your label."
      : !labelled
        ? `The model has filled in ${count(to_fill, "text")}.`
        : `You labelled ${count(labelled, "text")}, and the model has filled in the other ${number(to_fill)}.`;
    fill(
      model,
      training.current
        ? h("p.ready", { role: "status" }, h("b", {}, "Ready. "), ready)
        : trainingProgress(),
      !training.current &&
        training.usable &&
        (isImpatient
          ? h(
              "p.quiet",
              {},
              `Until then, the downloads use the model from ${count(training.labels, "label")}.`,
            )
          : button(
              ".link",
              hurry,
              `Use the model from ${count(training.labels, "label")} meanwhile`,
            )),
      h("p.quiet", {}, readingNote()),
    );
    const lacksAudit = (!audit.texts || audit.to_do > 0) && to_fill > 0;
    fill(
      amber,
      audit.texts && !audit.to_do
        ? `In Excel, amber marks the rows to check for the rest to be ${percent(state.status.target)} right.`
        : "In Excel, the model's doubtful rows are amber.",
    );
    fill(
      reportNote,
      lacksAudit && [
        "Without an ",
        h("a", { href: "#accuracy" }, "audit"),
        ", its shares are only the model's guess.",
      ],
    );
  }

  const refresh = whenChanged(
    () =>
      ["training", "audit", "target", "labelled", "to_fill", "non_answers", "error"]
        .map((name) => state.status[name])
        .concat(state.status.embedded === null),
    show,
  );
  ensureModel(true);
  return {
    update() {
      ensureModel();
      refresh();
    },
  };
}
