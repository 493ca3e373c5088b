// What the server sends, for `tsc --checkJs`. The browser never loads this file.

interface Category {
  id: string;
  name: string;
  description: string;
  position: number;
  is_other: boolean;
  examples: number;
  labelled: number;
}

/** A category of a code book, as it is edited. */
interface Entry {
  name: string;
  description?: string;
  examples?: string[];
  code?: string;
  parent?: string;
}

interface Row {
  key: string;
  text: string;
  line: number;
  copies: number;
  label: string[] | null;
  guess: string[] | null;
  teacher: string[] | null;
  scores: Record<string, number>;
}

interface Status {
  file: string;
  folder: string;
  unit: string;
  table_suffix: string;
  started: boolean;
  multilabel: boolean;
  rows: number;
  texts: number;
  to_fill: number;
  columns: [text: string[], label: string, multilabel: boolean];
  labelled: number;
  non_answers: number;
  skipped: number;
  open: number;
  categories: Category[];
  last_step: { id: number; description: string } | null;
  embedded: number | null;
  can_guess: boolean;
  movement: { share: number | null; labels: number; settled: boolean };
  backbone: string | null;
  error: string | null;
  teacher: {
    source: { model: string; host: string } | null;
    answers: number;
    asking: [done: number, total: number] | null;
    error: string | null;
  };
  training: {
    running: boolean;
    scored: number | null;
    error: string | null;
    labels: number | null;
    usable: boolean;
    current: boolean;
  };
  audit: { texts: number; to_do: number };
  notices: string[];
}

/** What a page's function returns. */
interface Page {
  /** Called with each new status. */
  update?(): void;
  /** Returns whether the page took the key. */
  key?(event: KeyboardEvent, undo: () => void): boolean;
  /** Called after an undo, with the row's key if it changed one row. */
  undone?(key: string | null): unknown;
}
