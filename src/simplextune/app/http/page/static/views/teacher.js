// Asking a language model's server about each row. Its answers teach the model, and are not labels.

import { compute, edit, post, state } from "../api.js";
import {
  ask,
  button,
  count,
  field,
  fill,
  h,
  heading,
  number,
  select,
  whenChanged,
} from "../dom.js";
import { teacherName } from "../parts.js";
import { aboutField, aboutInput, serverFields } from "./examples.js";

const SAMPLES = [100, 500, 2000];

export function teacherPage(root) {
  const [server, about] = [serverFields(), aboutInput()];
  const samples = SAMPLES.filter((size) => size < state.status.texts);
  const sample = select([
    ["", "Every row"],
    ...samples.map((size) => [
      String(size),
      `A random ${number(size)}, and the model learns the rest`,
    ]),
  ]);
  const submit = h("button.primary", { type: "submit" }, "Ask the model");
  const problem = h("p.problem", { role: "alert" });
  const standing = h("section.card.standing");

  async function begin() {
    const body = { ...server.read(), about: about.value, sample: Number(sample.value) || null };
    const plan = await compute("teacher/plan", body);
    const send = () => post("teacher/ask", { ...body, agreed_to: plan.notice });
    if (!plan.needs_consent) return send();
    const warning = "Only the text is sent, and no other column. Agree only if you may share it.";
    const lines = [plan.notice, ...plan.notes, warning].map((text) => h("p", {}, text));
    const box = ask("Send your texts to another computer?", lines, `Send to ${plan.host}`, send);
    box.querySelector(".actions button:last-child").focus(); // A second Enter must not agree.
  }

  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    begin().catch((error) => fill(problem, error.message));
  };
  fill(
    root,
    heading(
      "Ask a language model",
      "This is optional. The model here learns from a language model's answer for each row, and from your labels where that is wrong. The answers are never taken for your labels, and never measure accuracy.",
    ),
    standing,
    h(
      "form.card.asking",
      { onsubmit },
      server.element,
      aboutField(about),
      h(".actions.bottom", {}, field("Rows to ask about", sample), submit),
      problem,
      h("p.quiet", {}, "Before any text goes to another computer, you are told where, and asked."),
    ),
  );

  const stop = button("", () => edit("teacher.stop"), "Stop");
  const progress = h("span.inline");

  function show() {
    const { source, answers, asking, error } = state.status.teacher;
    submit.disabled = Boolean(asking);
    standing.hidden = !(asking || source || error);
    fill(
      standing,
      asking && [
        h(".actions", {}, progress, stop),
        h("p.quiet", {}, "You can label meanwhile. If you stop, no text is asked about twice."),
      ],
      error && h("p.problem", { role: "alert" }, error),
      source &&
        !asking && [
          h(
            "p.ready",
            {},
            h("b", {}, `${count(answers, "answer")} `),
            ["from ", teacherName(), " on ", h("bdi", {}, source.host), "."],
            " Labels of yours that it disagrees with come first in Review.",
          ),
          h(
            ".actions",
            {},
            h("a.button.primary", { href: "#label" }, "Label some rows"),
            h("a.button", { href: "#review" }, "Review"),
            button(".plain", () => edit("forget_answers"), "Remove its answers"),
          ),
        ],
    );
  }

  function showProgress() {
    const [done, total] = state.status.teacher.asking ?? [0, 0];
    const bar = h("progress", { value: done, max: total || 1, "aria-label": "Texts asked about" });
    fill(progress, h("b", {}, `Asked about ${number(done)} of ${count(total, "text")}`), bar);
  }

  // Progress is drawn apart, so that Stop is not replaced under the pointer.
  const redraw = whenChanged(
    () => ({ ...state.status.teacher, asking: Boolean(state.status.teacher.asking) }),
    show,
  );
  return {
    update() {
      redraw();
      showProgress();
    },
  };
}
