// How the file is read: its sheet, header and encoding, its columns, and one or several labels.

import { edit, get, state } from "../api.js";
import { count, field, fill, h, select, textInput, whenChanged } from "../dom.js";
import { readingNote } from "../parts.js";

const ENCODINGS = [
  ["", "Find it from the file"],
  ["utf-8", "Unicode (UTF-8)"],
  ["utf-16", "Unicode (UTF-16)"],
  ["cp1252", "Western (Windows)"],
  ["mac-roman", "Western (Mac)"],
  ["cp1250", "Central European"],
  ["cp1251", "Cyrillic"],
  ["cp1253", "Greek"],
  ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"],
  ["cp1256", "Arabic"],
  ["gb18030", "Chinese, simplified"],
  ["big5", "Chinese, traditional"],
  ["cp932", "Japanese"],
  ["cp949", "Korean"],
];

/** Fields for a preview's sheet, header row and encoding. With none, as if the file had all three. */
export function readingFields(preview, onchange) {
  const { reading = {}, found = {}, sheets = [], is_text = true } = preview ?? {};
  const sheet = preview
    ? select(
        sheets.map((name) => [name, name]),
        found.sheet,
        { id: "sheet", onchange },
      )
    : textInput({ placeholder: "Its name or number" });
  const header = h("input", {
    type: "number",
    id: "header",
    min: 1,
    value: reading.header_row,
    placeholder: found.header_row,
    onchange,
  });
  const known = !reading.encoding || ENCODINGS.some(([name]) => name === reading.encoding);
  const pairs = known ? ENCODINGS : [...ENCODINGS, [reading.encoding, reading.encoding]];
  const encoding = select(pairs, reading.encoding, { id: "encoding", onchange });
  return {
    fields: [
      (!preview || sheets.length > 1) && field("Sheet", sheet),
      (!preview || found.header_row) && field("Header row", header),
      is_text && field("Encoding", encoding),
    ],
    read: () => ({
      sheet: sheet.value || null,
      // Another sheet has a header of its own.
      header_row:
        ((!preview || sheet.value === (found.sheet ?? "")) && Number(header.value)) || null,
      encoding: encoding.value || null,
    }),
  };
}

/**
 * `onOpen` gets the first reply. `onShow` gets each preview, and whether its texts are others.
 * The panel follows what another tab, or an undo, has changed.
 */
export function columnsPanel(onOpen, onShow) {
  let preview;
  let shown; // The `status.reading` that the preview is of.
  let wantedLabel; // The user's choice, which returns when its column is no longer ticked as text.
  let ownChoices = 0; // Those that are on their way to the server.
  const table = h("");
  const note = h("p.quiet");
  const kinds = h("fieldset.kinds");

  function take(reply) {
    const texts = ({ text, reading } = preview) => JSON.stringify([text, reading]);
    const hasOtherTexts = Boolean(preview) && texts() !== texts(reply.preview);
    [preview, shown] = [reply.preview, JSON.stringify(reply.status.reading)];
    onShow(preview, hasOtherTexts);
  }

  async function send(name, values, { id }) {
    ownChoices++;
    try {
      await edit(name, values);
      take(await get("setup"));
    } finally {
      ownChoices--;
      show();
      document.getElementById(id)?.focus();
    }
  }

  function choose(changes, { target }) {
    const { text, label, multilabel } = preview;
    return send("choose_columns", { text, label, multilabel, ...changes }, target);
  }

  function head(name, index) {
    const { columns, text, new_column: newColumn } = preview;
    const onchange = (event) => {
      const chosen = columns.filter((x) => (x === name ? event.target.checked : text.includes(x)));
      choose(
        { text: chosen, label: chosen.includes(wantedLabel) ? newColumn : wantedLabel },
        event,
      );
    };
    const checked = text.includes(name);
    const box = h("input", { type: "checkbox", id: `column${index}`, checked, onchange });
    return h(checked ? "th.chosen" : "th", {}, h("label", {}, box, h("bdi", {}, name)));
  }

  function show() {
    const { columns, cells, text, label, multilabel, new_column: newColumn } = preview;
    const cell = (value, index) =>
      h(text.includes(columns[index]) ? "td.chosen" : "td", { dir: "auto" }, value);
    const body = cells.map((row) => h("tr", {}, row.map(cell)));
    const targets = [
      [newColumn, `A new column, “${newColumn}”`],
      ...columns.filter((x) => !text.includes(x)).map((x) => [x, `The column “${x}”`]),
    ];
    const onchange = (event) => choose({ label: (wantedLabel = event.target.value) }, event);
    const reading = readingFields(preview, async (event) => {
      await send("choose_reading", reading.read(), event.target);
      wantedLabel = preview.label;
    });
    const size = `${count(state.status.rows, "row")}, and ${count(preview.texts, "distinct text")}`;
    const hasOthers = !state.status.started && preview.other_questions.length > 0;
    fill(
      table,
      h(
        "p.quiet",
        {},
        text.length ? `Tick several to join them. There are ${size}.` : "Tick at least one.",
        hasOthers &&
          " If they answer different questions, start with one, and add the others under File.",
      ),
      h(
        ".preview",
        {},
        h("table", {}, h("thead", {}, h("tr", {}, columns.map(head))), h("tbody", {}, body)),
      ),
      h(
        ".controls",
        {},
        field("Label column", select(targets, label, { id: "target", onchange })),
        reading.fields,
      ),
    );
    const kind = (several, title) => {
      const onchange = (event) => choose({ multilabel: several }, event);
      const own = { id: `several-${several}`, checked: several === multilabel, onchange };
      return h("label.inline", {}, h("input", { type: "radio", name: "kind", ...own }), title);
    };
    fill(
      kinds,
      h("legend", {}, "Each row has"),
      kind(false, "one category"),
      kind(true, "any number of them"),
    );
  }

  const follow = whenChanged(
    () => state.status.reading,
    async () => {
      if (ownChoices || shown === JSON.stringify(state.status.reading)) return;
      const reply = await get("setup");
      const isFirst = !preview;
      take(reply);
      wantedLabel = preview.label;
      show();
      if (isFirst) onOpen(reply);
    },
  );
  const showNote = whenChanged(
    () => [state.status.backbone, state.status.non_answers],
    () => fill(note, readingNote()),
  );

  function update() {
    follow();
    showNote();
  }

  return { element: [table, note], kinds, update };
}
