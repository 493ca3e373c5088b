// A description and examples for each category, from any chat or from a server. No text is sent.

import { compute, recalled, remember } from "../api.js";
import { button, count, field, fill, h, textArea, textInput, waiting } from "../dom.js";

/** A text field whose value every page of this tab shares. */
export function sharedInput(name, attributes) {
  const input = textInput({ value: recalled(name), ...attributes });
  input.addEventListener("input", () => remember(name, input.value));
  return input;
}

export const aboutField = (input) => field("What are the texts? (optional)", input);
export const aboutInput = () =>
  sharedInput("about", {
    maxlength: 1000,
    placeholder: "Such as: e-mails to an online shop's support desk, in English",
  });

/** The address and the model's name. The key is in the environment, and never on the page. */
export function serverFields() {
  const url = sharedInput("url", { placeholder: "http://localhost:11434/v1", required: true });
  const model = sharedInput("model", { placeholder: "Its name on that server", required: true });
  const element = [
    h(".halves", {}, field("Server's address", url), field("Model", model)),
    h(
      "p.quiet",
      {},
      "Any server with OpenAI's API: Ollama, llama.cpp, LM Studio, or a hosted one. If it needs a key, set SIMPLEXTUNE_LLM_KEY before you start simplextune.",
    ),
  ];
  return { element, read: () => ({ url: url.value, model: model.value }) };
}

/**
 * `draft` gives the categories during the set-up, and null once the project has its own.
 * `onDescribed` gets them back, with what the language model wrote.
 */
export function examplesPanel(draft, onDescribed) {
  const about = aboutInput();
  const prompt = textArea("", {
    readonly: true,
    rows: 5,
    placeholder: "Name the categories first.",
  });
  const reply = textArea("", { rows: 5, onpaste: () => setTimeout(read) });
  const copy = button(".primary", copyPrompt, "Copy the prompt");
  const outcome = h(".outcome", { role: "status" });
  const server = serverFields();
  let turn = 0;
  let isBusy = false;
  let lacksSome = false; // Whether the last reply left categories out, so the prompt is for those.

  async function update() {
    const mine = ++turn;
    const body = { draft: draft(), about: about.value, rest: lacksSome };
    const found = await compute("describe/prompt", body).catch(() => ({ prompt: "" }));
    if (mine !== turn) return;
    prompt.value = found.prompt;
    fill(copy, "Copy the prompt").disabled = !found.prompt;
  }

  async function copyPrompt() {
    prompt.select(); // If the browser refuses, it can be copied by hand.
    await navigator.clipboard.writeText(prompt.value);
    fill(copy, "Copied");
  }

  async function describe(source, meanwhile) {
    if (isBusy) return;
    isBusy = true;
    fill(outcome, waiting(meanwhile));
    try {
      const found = await compute("describe", { draft: draft(), about: about.value, ...source });
      lacksSome = found.missing.length > 0;
      reply.value = "";
      await onDescribed(found.categories);
      await update();
      fill(
        outcome,
        verdict(found),
        found.notes.map((text) => h("p.quiet", {}, text)),
      );
    } catch (error) {
      fill(outcome, h("p.problem", {}, error.message));
    } finally {
      isBusy = false;
    }
  }

  function read() {
    return describe({ reply: reply.value }, "Reading the reply…");
  }

  function verdict({ categories, missing }) {
    if (!missing.length) {
      const all = `All ${count(categories.length, "category", "categories")} have a description and examples. `;
      return h("p.ready", {}, h("b", {}, all), "Read them above, and change what is wrong.");
    }
    const names = missing.map((name, place) => [place > 0 && ", ", h("bdi", {}, name)]);
    const next = ". The prompt now asks for these. Paste it into the same chat.";
    return h("p.lacking", {}, h("b", {}, "Still missing: "), names, next);
  }

  const onsubmit = (event) => {
    event.preventDefault();
    describe(server.read(), "The model is writing. This can take some minutes…");
  };
  about.addEventListener("input", update);
  const element = h(
    ".examples-panel",
    {},
    h(
      "p.quiet",
      {},
      "Examples make the guesses much better before you have labelled anything, and any chat model can write them. The prompt holds your categories and the line below, and none of the file's texts.",
    ),
    aboutField(about),
    h(
      ".halves",
      {},
      h(".side", {}, field("Copy this into a chat", prompt), copy),
      h(
        ".side",
        {},
        field("Paste its whole reply here", reply),
        button("", read, "Read the reply"),
      ),
    ),
    outcome,
    h(
      "details",
      {},
      h("summary", {}, "Or have a server do both"),
      h(
        "form",
        { onsubmit },
        server.element,
        h("button", { type: "submit" }, "Send it the prompt"),
      ),
    ),
  );
  return { element, update };
}
