// When to stop: the learning curve, the labels so far, and the audit with its figures.

import { edit, latest, state } from "../api.js";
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
import { dot, ensureModel, modelState, trainingProgress } from "../parts.js";

const TARGETS = ["0.8", "0.85", "0.9", "0.95", "0.99"].map((each) => [each, percent(each)]);
const FEW_LABELS = 3;
const MARGINS = "The margin is at most about 14 points with 50 rows, 10 with 100, and 7 with 200.";

/** A form that draws rows for the audit. A second press draws none, as `seen` is out of date. */
function drawing(rows, name, verb, kind = "", seen = state.status.audit.texts) {
  const size = h("input", { type: "number", min: 1, value: rows, required: true });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (state.saving) return;
    await edit("draw_audit", { size: Number(size.value), seen });
    ensureModel(true); // It trains while the user audits.
    location.hash = "audit";
  };
  const submit = h(`button${kind}`, { type: "submit" }, verb);
  return h("form.actions.bottom", { onsubmit }, field(name, size), submit);
}

function giveUp() {
  const text = state.status.audit.finished
    ? "The audit that you finished stays, with its figures. The labels that you added go to training."
    : "There will be no figures. The labels that you gave go to training.";
  ask("Give up these rows", h("p", {}, text), "Give them up", () => edit("give_up_audit"));
}

function chart(curve) {
  const [width, height, left, top, bottom] = [440, 190, 44, 20, 36];
  const most = 1;
  const [first, last] = [curve[0][0], curve.at(-1)[0]];
  const x = (labels) => left + 20 + ((width - left - 40) * (labels - first)) / (last - first);
  const y = (share) => top + (height - top - bottom) * (1 - share / most);
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": "The score, by the number of labels",
    },
    [0, most / 2, most].map((share) => [
      svg("line", { x1: left, x2: width, y1: y(share), y2: y(share) }),
      svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    svg("polyline", {
      points: curve.map(([labels, share]) => `${x(labels)},${y(share)}`).join(" "),
    }),
    curve.map(([labels, share]) => [
      svg("circle", { cx: x(labels), cy: y(share), r: 3 }),
      svg("text", { x: x(labels), y: y(share) - 8, "text-anchor": "middle" }, percent(share)),
      svg("text", { x: x(labels), y: height - 19, "text-anchor": "middle" }, number(labels)),
    ]),
    svg("text", { x: (width + left) / 2, y: height - 2, "text-anchor": "middle" }, "labels"),
  );
}

function figures({ summary }) {
  const { auto_accept: safe, said } = summary;
  const onchange = ({ target }) => edit("choose_target", { accuracy: Number(target.value) });
  const end = () =>
    ask(
      "End the audit",
      h(
        "p",
        {},
        "The model will learn from the audited rows. They then cannot measure it, so these figures go away. Download the report first if you want to keep them.",
      ),
      "End the audit",
      () => edit("end_audit"),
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
          select(TARGETS, String(state.status.target), { id: "target", onchange }),
        ),
      ),
    ),
    h("p.quiet", {}, said.basis),
    state.status.audit.lack_sentiment > 0 &&
      h(
        "p",
        {},
        `The sentiments are a guess until you give them for ${count(state.status.audit.lack_sentiment, "audited row")}. `,
        h("a", { href: "#audited" }, "Audit the sentiments"),
      ),
    h(
      ".actions.bottom",
      {},
      h("a.button.primary", { href: "#report" }, "See the shares"),
      !summary.is_exact &&
        drawing(summary.more_rows_needed ?? 50, "More rows", "Enlarge the audit"),
      h("a.button.plain", { href: "#audited" }, "Correct a slip"),
      button(".plain", end, "End the audit…"),
    ),
  ];
}

export function accuracyPage(root) {
  const audit = h("section.card.audit");
  const learning = h("", {}, waiting("Measuring…"));
  const labels = h("");
  const start = drawing(100, "Rows to audit", "Start an audit", ".primary", 0);
  const advice = h("", {}, h("p.quiet", {}, MARGINS));
  const invitation = [
    h(
      "p",
      {},
      "The rows that you label are picked for being hard, so they cannot tell how accurate the model is. In an audit you label random rows without seeing its guess. That gives its accuracy, each category's share of the file, and the rows that need no check.",
    ),
    start,
    advice,
  ];
  let isSizeChosen = false;
  start.addEventListener("input", () => (isSizeChosen = true));
  const [get, getCurve] = [latest(), latest()];
  fill(
    root,
    heading(
      "How good is it?",
      "Label until each category has a few labels, and the curve flattens. Then audit some random rows, for figures that you can quote.",
    ),
    audit,
    h(
      ".halves",
      {},
      h("section.card", {}, h("h2", {}, "Do more labels still help?"), learning),
      h("section.card", {}, h("h2", {}, "Your labels"), labels),
    ),
  );

  async function showAudit() {
    const {
      audit: { texts, to_do },
      training,
      to_fill,
    } = state.status;
    get(null); // Figures that are on their way are out of date.
    const show = (...parts) => fill(audit, h("h2", {}, "Audit"), parts);
    if (!texts && !to_fill)
      return show(h("p", {}, "Every row has your label, so there is nothing to estimate."));
    if (!texts) {
      if (!start.isConnected) show(invitation);
      if (!state.status.has_other_audits) return;
      if (!training.current) return fill(advice, trainingProgress());
      const plan = await get("plan").catch(() => ({}));
      if (plan.said && !isSizeChosen) start.querySelector("input").value = plan.rows;
      return fill(advice, h("p.quiet", {}, plan.said || MARGINS));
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
          to_do < texts && h("a.button.plain", { href: "#audited" }, "Correct a slip"),
          button(".plain", giveUp, "Give it up…"),
        ),
      );
    }
    if (!training.current)
      return show(
        h("p", {}, "The audit is done. Its figures appear as soon as the model is ready."),
        trainingProgress(),
      );
    if (!audit.querySelector(".figure")) show(waiting("Working out the figures…"));
    const reply = await get("summary");
    const hadFocus = document.activeElement?.id === "target";
    show(figures(reply));
    if (hadFocus) document.getElementById("target")?.focus();
  }

  async function showCurve() {
    if (!state.status.labels_are_read && !state.status.error) return;
    const { curve } = await getCurve("curve");
    if (!curve) return fill(learning, h("p", {}, "This shows once the model has 20 labels."));
    const [[half, before], [all, now]] = curve.points.slice(-2);
    const score = state.status.multilabel ? "score" : "accuracy";
    const basis = curve.is_audit
      ? `the audit's ${count(curve.rows, "text")}`
      : `your ${count(curve.rows, "label")}, each left out in turn. Those rows were picked for being hard, so only an audit tells the file's ${score}`;
    fill(
      learning,
      h(
        "p",
        {},
        `From ${number(half)} labels to ${number(all)}, the ${score} went from ${percent(before)} to ${percent(now)}.`,
      ),
      chart(curve.points),
      h(
        "p.quiet",
        {},
        `This is the quick model that learns as you label, scored on ${basis}. A few points either way can be chance.`,
        state.status.multilabel && " The score is micro-F1: how far its ticks and yours overlap.",
      ),
    );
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

  const isWaiting = ({ audit, has_other_audits } = state.status) =>
    audit.texts ? !audit.to_do : has_other_audits;
  const parts = [
    whenChanged(
      () => [state.status.audit, state.status.revision, isWaiting() && modelState()],
      showAudit,
    ),
    whenChanged(
      () => [state.status.revision, state.status.labels_are_read, state.status.error],
      showCurve,
    ),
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
