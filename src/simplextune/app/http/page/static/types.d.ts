// What the server sends, for `tsc --checkJs`. The browser never loads this file.

interface Category {
  id: string;
  name: string;
  description: string;
  position: number;
  is_other: boolean;
  parent: string;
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
  by: string;
  file: string;
  sentiments: Record<string, string>;
  guessed_sentiments: Record<string, string>;
  scores: Record<string, number>;
}

interface Step {
  id: number;
  description: string;
  undone: number;
}

/** With no project open, it has only `file`, which is null. */
interface Status {
  file: string | null;
  folder: string;
  unit: string;
  table_suffix: string;
  started: boolean;
  multilabel: boolean;
  sentiment: boolean;
  by: string[];
  reported_files: number;
  target: number;
  question: number;
  questions: [place: number, title: string][];
  rows: number;
  texts: number;
  to_fill: number;
  reading: unknown[];
  labelled: number;
  earlier_labels: number;
  non_answers: number;
  skipped: number;
  open: number;
  categories: Category[];
  revision: number;
  undo: Step | null;
  redo: Step | null;
  embedded: number | null;
  can_guess: boolean;
  labels_are_read: boolean;
  is_slow: boolean;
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
    only_scores: boolean;
    labels: number | null;
    usable: boolean;
    current: boolean;
  };
  audit: { texts: number; to_do: number; finished: number; lack_sentiment: number };
  has_other_audits: boolean;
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
