// When to stop: how much the guesses still move, the labels so far, and the audit with its figures.

import { get, post, remember, state } from "../api.js";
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
  select,
  svg,
  waiting,
  whenChanged,
} from "../dom.js";
import { dot, ensureModel, movementSentence, trainingProgress } from "../parts.js";

const AUDIT_SIZES = [
  ["50", "50 rows: within 14 points"],
  ["100", "100 rows: within 10 points"],
  ["200", "200 rows: within 7 points"],
];
const TARGETS = ["0.8", "0.9", "0.95", "0.99"].map((each) => [each, percent(each)]);
const MORE_ROWS = 50;
const FEW_LABELS = 3;

async function drawAudit(size) {
  if (state.saving) return;
  await post("audit", { size });
  ensureModel(true); // It trains while the user audits.
  location.hash = "audit";
}

function chart(curve) {
  const [width, height, left, top, bottom] = [440, 150, 40, 10, 36];
  const most = Math.ceil(Math.max(0.1, ...curve.map(([, share]) => share)) * 10) / 10;
  const [first, last] = [curve[0][0], curve.at(-1)[0]];
  const x = (labels) => left + 8 + ((width - left - 24) * (labels - first)) / (last - first);
  const y = (share) => top + (height - top - bottom) * (1 - share / most);
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": "The share of guesses that changed, by the number of labels",
    },
    [0, most / 2, most].map((share) => [
      svg("line", { x1: left, x2: width, y1: y(share), y2: y(share) }),
      svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    svg("polyline", {
      points: curve.map(([labels, share]) => `${x(labels)},${y(share)}`).join(" "),
    }),
    curve.map(([labels, share], index) => [
      svg("circle", { cx: x(labels), cy: y(share), r: 3 }),
      (curve.length < 8 || (curve.length - index) % 2 === 1) &&
        svg("text", { x: x(labels), y: height - 19, "text-anchor": "middle" }, number(labels)),
    ]),
    svg("text", { x: (width + left) / 2, y: height - 2, "text-anchor": "middle" }, "labels"),
  );
}

function shareTable(summary) {
  const shares = Object.entries(summary.shares).sort((a, b) => b[1].estimate - a[1].estimate);
  const most = Math.max(0.01, ...shares.map(([, each]) => each.high ?? each.estimate));
  const row = ([name, { estimate, low, high }]) => {
    const category = state.status.categories.find((each) => each.name === name);
    const range = h("span.range", { "--low": low / most, "--high": high / most });
    return h(
      "tr",
      {},
      h("th", { scope: "row" }, category && dot(category), h("bdi", {}, name)),
      h("td.plot", {}, h("span.bar", { "--share": estimate / most }, range)),
      h("td", {}, h("b", {}, percent(estimate, 1))),
      h("td.quiet", {}, `${percent(low, 1)} to ${percent(high, 1)}`),
      h("td", {}, number(summary.counts[name].estimate)),
    );
  };
  const head = h(
    "tr",
    {},
    h("th", {}, "Category"),
    h("td.plot"),
    ["Share", "95% interval", "Estimated rows"].map((name) => h("th", {}, name)),
  );
  return h("table.shares", {}, h("thead", {}, head), h("tbody", {}, shares.map(row)));
}

function figures({ summary, said }, reload) {
  const safe = summary.auto_accept;
  const onchange = async (event) => {
    remember("target", (state.target = Number(event.target.value)));
    await reload();
    document.getElementById("target")?.focus();
  };
  const end = () =>
    ask(
      "End the audit",
      h(
        "p",
        {},
        "The model will learn from the audited rows. They then cannot measure it, so these figures go away. Download the report first if you want to keep them.",
      ),
      "End the audit",
      () => post("audit/end"),
    );
  return [
    summary.warnings.map((text) => h("p.problem", {}, text)),
    h(
      ".halves",
      {},
      h(
        "",
        {},
        h("p.figure", {}, h("b", {}, percent(summary.accuracy.estimate)), "accurate"),
        h("p", {}, said.accuracy),
      ),
      h(
        "",
        {},
        h(
          "p.figure",
          {},
          h("b", {}, safe ? percent(safe.share) : "None"),
          "can go unchecked",
          !safe && summary.more_rows_needed && " yet",
        ),
        h("p", {}, said.threshold),
        h(
          "label.inline",
          {},
          "Accuracy that you need",
          select(TARGETS, String(state.target), { id: "target", onchange }),
        ),
      ),
    ),
    shareTable(summary),
    h("p.quiet", {}, said.basis),
    h(
      ".actions",
      {},
      h("a.button.primary", { href: "#finish" }, "Finish"),
      summary.known + summary.audited < summary.rows &&
        button("", () => drawAudit(MORE_ROWS), `Audit ${MORE_ROWS} more rows`),
      button(".plain", end, "End the audit…"),
    ),
  ];
}

export function accuracyPage(root) {
  const audit = h("section.card.audit");
  const movement = h("");
  const advice = h("");
  const labels = h("");
  let loads = 0;
  fill(
    root,
    heading(
      "How good is it?",
      "Label until the guesses settle. Then audit some random rows, for figures that you can quote.",
    ),
    audit,
    h(
      ".halves",
      {},
      h("section.card", {}, h("h2", {}, "Are the guesses still moving?"), advice, movement),
      h("section.card", {}, h("h2", {}, "Your labels"), labels),
    ),
  );

  async function showAudit() {
    const {
      audit: { texts, to_do },
      training,
      to_fill,
    } = state.status;
    const turn = ++loads;
    const show = (...parts) => fill(audit, h("h2", {}, "Audit"), parts);
    if (!texts && !to_fill)
      return show(h("p", {}, "Every row has your label, so there is nothing to estimate."));
    if (!texts) {
      const size = select(AUDIT_SIZES, "100");
      return show(
        h(
          "p",
          {},
          "The rows that you label are picked for being hard, so they cannot tell how accurate the model is. In an audit you label random rows without seeing its guess. That gives its accuracy, each category's share of the file, and the rows that need no check.",
        ),
        h(
          ".actions.bottom",
          {},
          field("Size", size),
          button(".primary", () => drawAudit(Number(size.value)), "Start an audit"),
        ),
      );
    }
    if (to_do) {
      return show(
        h(
          "p",
          {},
          `You have labelled ${number(texts - to_do)} of its ${count(texts, "row")}. The figures appear when all are done.`,
        ),
        h(
          ".actions",
          {},
          h("a.button.primary", { href: "#audit" }, "Go on with the audit"),
          button(".plain", () => post("audit/give-up"), "Give it up"),
        ),
      );
    }
    if (!training.current)
      return show(
        h("p", {}, "The audit is done. Its figures appear as soon as the model is ready."),
        trainingProgress(),
      );
    if (!audit.querySelector(".shares")) show(waiting("Working out the figures…"));
    const reply = await get("summary", { target: state.target });
    if (turn === loads) show(figures(reply, showAudit));
  }

  function showAdvice() {
    const sentence = movementSentence();
    const next = state.status.audit.texts ? "" : ", so this is a good time for an audit";
    const verdict = state.status.movement.settled
      ? `They have settled${next}.`
      : "More labels are likely to help.";
    fill(
      advice,
      h(
        "p",
        {},
        sentence
          ? `${sentence} ${verdict}`
          : `This shows after ${state.status.movement.labels} labels or so.`,
      ),
    );
  }

  async function showCurve() {
    const { curve } = await get("movement");
    fill(movement, curve.length > 1 && chart(curve));
  }

  function showLabels() {
    const { categories } = state.status;
    const most = Math.max(1, ...categories.map((each) => each.labelled));
    const rare = categories.filter((each) => each.labelled < FEW_LABELS && !each.is_other).length;
    const item = (each) =>
      h(
        "li",
        {},
        dot(each),
        h("bdi", {}, each.name),
        h("span.bar", { "--share": each.labelled / most }),
        h("span.count", {}, number(each.labelled)),
      );
    fill(
      labels,
      h("ul.counts", { tabindex: "0", "aria-label": "Labels by category" }, categories.map(item)),
      rare > 0 &&
        h(
          "p.quiet",
          {},
          `${count(rare, "category has", "categories have")} fewer than ${FEW_LABELS} labels. `,
          h("a", { href: "#bulk" }, "Search for more"),
        ),
    );
  }

  const isWaiting = () => state.status.audit.texts > 0 && !state.status.audit.to_do;
  const parts = [
    whenChanged(
      () => [
        state.status.audit,
        state.status.last_step,
        isWaiting() && [state.status.training, state.status.error, state.status.embedded === null],
      ],
      showAudit,
    ),
    whenChanged(() => [state.status.movement, state.status.audit.texts], showAdvice),
    whenChanged(() => state.status.movement, showCurve),
    whenChanged(() => state.status.categories, showLabels),
  ];
  if (isWaiting()) ensureModel(true);
  return {
    update() {
      if (isWaiting()) ensureModel();
      parts.forEach((show) => show());
    },
  };
}
