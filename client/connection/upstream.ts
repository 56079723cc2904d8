import type { Step, Verdict } from '../../core/limits/step.js';
import type { ReportRequest, ReportResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { TicketChannel } from '../../wire/tickets.js';

export type Report = Partial<Omit<ReportRequest, 'client' | 'sequence'>>;

/** The cluster, as seen by whoever holds leases: an SDK client across a stream, or a node in its own process. */
export interface Upstream {
  /** Known to be out of reach, so that a call need not wait to find out. */
  readonly down: boolean;
  /** Its node has gone quiet or gone away, and another is being looked for. A report may well be lost. */
  readonly inDoubt?: boolean;
  /** It is across a network, so a call may get no answer. */
  readonly remote?: boolean;
  /** Undefined while no node that keeps lines is in reach. */
  readonly tickets?: TicketChannel | undefined;
  /** Settles within the deadline, counted from `startedAt`. If it rejects and the answer still comes, it is undone. */
  apply(steps: readonly Step[], startedAt: number): Promise<Verdict[]>;
  report(report: Report): Promise<ReportResponse>;
}

/** Completes reports with their sender's name and their place in its sequence. */
export function reportSigner(client: string): (report: Report) => ReportRequest {
  let sequence = 0;
  return (report) => ({
    client,
    sequence: ++sequence,
    settlements: [],
    renewals: [],
    usage: [],
    outcomes: [],
    probes: [],
    strikes: [],
    resets: [],
    pauses: [],
    ...report,
  });
}
