import { admit, type Block, blocked, blockOf, SOON_MS } from '../../core/breaking/admission.js';
import { REPORT_MS } from '../../core/breaking/tally.js';
import { checkKey, MAX_BATCH } from '../../core/input.js';
import { counterId } from '../../core/step.js';
import { type BreakerId, ReportRequest, type ReportResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { ClusterView } from '../coordination/view.js';
import type { BreakerBoard } from './board.js';

/** Asks breakers on behalf of callers that have no SDK. */
export class BreakerGate {
  /** Refusals not yet reported, by client and breaker. */
  private readonly refusals = new Map<string, Map<string, { breaker: BreakerId; refused: number }>>();

  constructor(
    private readonly view: ClusterView,
    private readonly board: BreakerBoard,
    private readonly report: (report: ReportRequest) => Promise<ReportResponse>,
  ) {}

  /** The refusal that any call would get now. Throws if the request is malformed. */
  blockOf(id: BreakerId, client: string): Block | undefined {
    checkKey(id.key);
    checkKey(client, 'client');
    const now = this.view.clock.now();
    return blockOf(this.board.stateOf(id), this.view.rules.breaker(id.name), now);
  }

  /** Tells the owner that this client still calls. Otherwise a sick one would seem alone, and get every probe. */
  noteRefusal(breaker: BreakerId, client: string): void {
    if (this.refusals.size === 0) setTimeout(() => this.reportRefusals(), REPORT_MS).unref();
    const entries = this.refusals.get(client) ?? new Map();
    const id = counterId(breaker.name, breaker.key);
    this.refusals.set(client, entries.set(id, { breaker, refused: (entries.get(id)?.refused ?? 0) + 1 }));
  }

  /** A refusal, or else leave to call. `probe` is the probe's permit, and empty for an ordinary call. */
  async enter(id: BreakerId, client: string): Promise<Block | { allowed: true; probe: string }> {
    const now = this.view.clock.now();
    const answer = admit(this.board.stateOf(id), this.view.rules.breaker(id.name), now, Math.random());
    if (answer !== 'probe') return answer === 'pass' ? { allowed: true, probe: '' } : answer;
    const [probe] = (await this.report(ReportRequest.fromPartial({ client, probes: [id] }))).probes;
    if (probe?.permit || probe?.state?.state === 'closed') return { allowed: true, probe: probe.permit };
    return blocked(probe?.retryAfterMs ?? SOON_MS);
  }

  private reportRefusals(): void {
    for (const [client, entries] of this.refusals) {
      const due = [...entries.values()];
      while (due.length > 0) {
        this.report(ReportRequest.fromPartial({ client, outcomes: due.splice(0, MAX_BATCH) })).catch(() => {});
      }
    }
    this.refusals.clear();
  }
}
