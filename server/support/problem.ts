/** Something that keeps a promise from holding. Each shows in `weir status`, the dashboard, a metric and an alert. */
export interface Problem {
  /** A metric's label, such as `state-file`: one of a fixed few, and never a user's text. */
  readonly kind: string;
  /** One sentence for an operator: what is wrong, and what to do. */
  readonly text: string;
}

/** A part of a node that can have problems. */
export interface ProblemSource {
  /** As things stand now. Empty while all is well. */
  readonly problems: readonly Problem[];
}
