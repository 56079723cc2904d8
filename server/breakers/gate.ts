import { admit, type Block, blocked, blockOf, SOON_MS } from '../../core/breakers/admission.js';
import { REPORT_MS } from '../../core/breakers/outcome-window.js';
import { checkKey, MAX_BATCH } from '../../core/input.js';
import { counterId } from '../../core/limits/step.js';
import { type BreakerId, type Probe, ReportRequest, type ReportResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { ClusterView } from '../cluster/view.js';
import { PASS, type Pass } from './caller-breakers.js';
import type { BreakerStates } from './states.js';

const MAX_PASSED = 10_000;

/** The refusal by a caller's own breaker, in an owner's answer. */
function refusalOf(probe: Probe | undefined): Block | undefined {
  const reason = probe?.state?.cause;
  const refused = reason === 'breaker-open' || reason === 'ramping-up';
  return refused ? { allowed: false, reason, retryAfterMs: probe!.retryAfterMs } : undefined;
}

/** Asks breakers on behalf of callers that have no SDK. */
export class BreakerGate {
  /** Refusals not yet reported, by client and breaker. */
  private readonly refusals = new Map<string, Map<string, { breaker: BreakerId; refused: number }>>();
  /** Callers that another node has just let pass. They are not asked about again until `passedUntil`. */
  private readonly passed = new Set<string>();
  private passedUntil = 0;

  constructor(
    private readonly view: ClusterView,
    private readonly breakerStates: BreakerStates,
    private readonly report: (report: ReportRequest) => Promise<ReportResponse>,
  ) {}

  /** The refusal that any call would get now. Throws if the request is malformed. */
  blockOf(id: BreakerId, client: string): Block | undefined {
    checkKey(id.key);
    checkKey(client, 'client');
    const now = this.view.clock.now();
    return blockOf(this.breakerStates.stateOf(id), this.view.rules.breaker(id.name), now);
  }

  /** Tells the owner that this client still calls. Otherwise a failing client would seem to be the only one, and get every probe. */
  noteRefusal(breaker: BreakerId, client: string): void {
    if (this.refusals.size === 0) this.view.localClock.after(REPORT_MS, () => this.reportRefusals()).keepAlive(false);
    const entries = this.refusals.get(client) ?? new Map();
    const id = counterId(breaker.name, breaker.key);
    this.refusals.set(client, entries.set(id, { breaker, refused: (entries.get(id)?.refused ?? 0) + 1 }));
  }

  /** The owner also keeps a breaker on each caller's calls alone, as an SDK does for itself. Asks it, if the fleet's is closed. */
  async enterOwn(id: BreakerId, client: string): Promise<Block | Pass> {
    if (client === '' || this.breakerStates.stateOf(id).name !== 'closed') return PASS;
    if (this.view.localClock.steadyNow() >= this.passedUntil || this.passed.size >= MAX_PASSED) {
      this.passed.clear();
      this.passedUntil = this.view.localClock.steadyNow() + REPORT_MS;
    }
    const name = JSON.stringify([id.name, id.key, client]);
    if (this.passed.has(name)) return PASS;
    const [probe] = (await this.report(ReportRequest.fromPartial({ client, probes: [id] }))).probes;
    if (probe?.permit) return { allowed: true, probe: probe.permit };
    const refusal = refusalOf(probe);
    if (!refusal && this.view.ownerIdOf(counterId(id.name, id.key)) !== this.view.id) this.passed.add(name);
    return refusal ?? PASS;
  }

  /** Returns the permit of a probe that will not be sent. */
  async giveBack(breaker: BreakerId, client: string, { probe }: Pass): Promise<void> {
    if (probe !== '') await this.report(ReportRequest.fromPartial({ client, outcomes: [{ breaker, probe }] }));
  }

  /** Asks the fleet's breaker. */
  async enter(id: BreakerId, client: string): Promise<Block | Pass> {
    const now = this.view.clock.now();
    const answer = admit(
      this.breakerStates.stateOf(id),
      this.view.rules.breaker(id.name),
      now,
      this.view.localClock.random(),
    );
    if (answer !== 'probe') return answer === 'pass' ? PASS : answer;
    const [probe] = (await this.report(ReportRequest.fromPartial({ client, probes: [id] }))).probes;
    if (probe?.permit || probe?.state?.state === 'closed')
      return refusalOf(probe) ?? { allowed: true, probe: probe.permit };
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
