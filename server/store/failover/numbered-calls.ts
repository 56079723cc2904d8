import { BACKDATE, counterId, join, requestEnd, type Step, type Verdict } from '../../../core/limits/step.js';
import type { Clock } from '../../../runtime/clock.js';
import { NotRun, type Partition, type Probe, type Stamp, Unreadable } from '../partition.js';

/** The call with this number got no answer. The next probe tells whether it ran. */
export class Unanswered extends Error {
  constructor(
    readonly sequence: number,
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

/**
 * Numbers one node's calls to a partition, of which Redis keeps a receipt. That tells whether a call with no answer
 * ran, and whether Redis has since lost what it confirmed.
 */
export class NumberedCalls {
  private sequence = 0;
  private confirmed = 0;
  /** An upper bound on how far the store's clock is ahead of ours. */
  private offsetMs = Number.POSITIVE_INFINITY;

  constructor(
    private readonly partition: Partition,
    private readonly timeoutMs: number,
    private readonly onLoss: () => void,
    private readonly clock: Clock,
  ) {}

  /** A step has no verdict if its request names a counter that cannot be read. Such a request is not charged. */
  send(steps: readonly Step[], patient: boolean = false, fenced: boolean = !patient): Promise<(Verdict | undefined)[]> {
    const sentAt = this.clock.now();
    const stamp = this.stamp(fenced ? sentAt + this.offsetMs + this.timeoutMs : Number.POSITIVE_INFINITY);
    return this.partition.send(steps, stamp, patient).then(
      ({ verdicts, stamped }) => {
        if (stamped) this.confirm(stamp, verdicts[0]!.at, sentAt);
        return verdicts;
      },
      (error: Error) => {
        if (error instanceof Unreadable) return this.sendRest(steps, error.ids, patient);
        // We are still waiting, so it is the store's clock that has jumped.
        if (error instanceof NotRun && error.why === 'late') return this.send(steps, patient, false);
        throw this.failure(stamp, error);
      },
    );
  }

  async probe(): Promise<Probe | undefined> {
    const sentAt = this.clock.now();
    const stamp = this.stamp(Number.POSITIVE_INFINITY);
    const probe = await this.partition.probe(stamp).catch((error: Error) => {
      throw this.failure(stamp, error);
    });
    if (probe) this.confirm(stamp, probe.clock, sentAt);
    return probe;
  }

  private stamp(notAfter: number): Stamp {
    return { sequence: ++this.sequence, confirmed: this.confirmed, notAfter };
  }

  private confirm({ sequence }: Stamp, storeTime: number, sentAt: number): void {
    this.confirmed = Math.max(this.confirmed, sequence);
    this.offsetMs = storeTime - sentAt;
  }

  private failure({ sequence }: Stamp, error: Error): Error {
    if (!(error instanceof NotRun)) return new Unanswered(sequence, error);
    if (error.why === 'lost') {
      this.confirmed = 0;
      this.onLoss();
    }
    return error;
  }

  /** Sends the requests that name none of these counters. A write-back goes on without its steps on them. */
  private async sendRest(
    steps: readonly Step[],
    ids: ReadonlySet<string>,
    patient: boolean,
  ): Promise<(Verdict | undefined)[]> {
    const isUnreadable = (s: Step): boolean => ids.has(counterId(s.limit.rule, s.key));
    const places: number[] = [];
    const rest: Step[] = [];
    for (let start = 0, end = 0; start < steps.length; start = end) {
      end = requestEnd(steps, start);
      const request = steps.slice(start, end);
      if (request.some((s) => isUnreadable(s) && s.operation !== BACKDATE)) continue;
      rest.push(...join(request.filter((s, i) => !isUnreadable(s) && places.push(start + i))));
    }
    const verdicts = new Array<Verdict | undefined>(steps.length).fill(undefined);
    const answers = rest.length === 0 ? [] : await this.send(rest, patient);
    for (const [i, place] of places.entries()) verdicts[place] = answers[i];
    return verdicts;
  }
}
