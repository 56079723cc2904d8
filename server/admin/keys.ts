import { checkKey } from '../../core/input.js';
import { PERIOD_NAMES } from '../../core/limits/calendar.js';
import type { Limit } from '../../core/limits/limit.js';
import { counterId, usedOf, type Verdict } from '../../core/limits/step.js';
import { clientName } from '../../core/text/client-id.js';
import type {
  InspectKeyRequest,
  InspectKeyResponse,
  PauseKeyRequest,
  PauseKeyResponse,
  ResetKeyRequest,
  ResetKeyResponse,
} from '../../proto/gen/weir/v1/admin.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import type { Peers } from '../cluster/peers.js';
import { storedKey } from '../config/envoy/typed-keys.js';
import type { Engine } from '../engine/engine.js';
import { checkPause } from '../engine/report-input.js';
import type { Auditor } from '../support/audit.js';
import type { LocalAdmin } from './local.js';

/** With Redis down, `onFailure: deny` says that nothing remains, though nothing may be used. */
const usageIn = (limit: Limit, level: Verdict): number => (level.resetMs > 0 ? usedOf(limit, level) : 0);

function asStored<Request extends InspectKeyRequest>(request: Request): Request {
  checkKey(request.key);
  return { ...request, key: storedKey(request.rule, request.key) };
}

/** The calls that read, pause and reset one key. */
export class KeysAdmin {
  constructor(
    private readonly engine: Engine,
    private readonly peers: Peers,
    private readonly local: LocalAdmin,
  ) {}

  async inspect(request: InspectKeyRequest): Promise<InspectKeyResponse> {
    const { view } = this.engine;
    const { rule, key } = asStored(request);
    const limit = view.rules.limitFor(rule, key);
    const override = view.rules.limits.get(rule)!.overrides.get(key);
    const rulesVersion = view.rulesVersion.version;
    const owner = view.ownerOf(counterId(rule, key));
    const [level, held] = await Promise.all([
      this.engine.levelOf(limit, key),
      owner
        ? this.peers.ask(owner.id, PeerServiceService.listLeases, { rule, key })
        : this.local.listLeases({ rule, key }),
    ]);
    const line = held?.line;
    return {
      rule,
      key,
      algorithm: limit.concurrent ? 'concurrency' : limit.algorithm,
      limit: limit.limit,
      perMs: limit.perMs,
      capacity: limit.capacity,
      overridden: override !== undefined,
      override: override ?? '',
      rulesVersion,
      period: limit.calendar ? PERIOD_NAMES[limit.calendar.resets] : '',
      plan: limit.plan ?? '',
      varies: limit.callerLimit || (limit.varies && limit.plan === undefined),
      used: usageIn(limit, level),
      remaining: level.remaining,
      resetMs: level.resetMs,
      degraded: level.degraded,
      bannedMs: this.engine.bans.leftMs(rule, key),
      pausedMs: this.engine.bans.pauseLeftMs(rule, key),
      owner: (owner ?? this.local.describe()).address,
      ownerSilent: held === undefined,
      leases: held?.leases.map((lease) => ({ ...lease, client: this.nameOf(lease.client) })) ?? [],
      line: line && { ...line, shares: line.shares.map((share) => ({ ...share, tenant: this.nameOf(share.tenant) })) },
    };
  }

  async pause(request: PauseKeyRequest, audit: Auditor): Promise<PauseKeyResponse> {
    const { view, bans } = this.engine;
    checkPause(request, view.rules);
    const { rule, key, ms } = asStored(request);
    const before = { leftMs: bans.pauseLeftMs(rule, key) };
    const confirming = bans.pauses.pause(rule, key, ms!);
    const leftMs = bans.pauseLeftMs(rule, key);
    audit('pause key', { rule, key, before, after: { leftMs } });
    return { leftMs, confirmed: await confirming };
  }

  async reset(request: ResetKeyRequest, audit: Auditor): Promise<ResetKeyResponse> {
    const { view } = this.engine;
    const { rule, key } = asStored(request);
    const limit = view.rules.limitFor(rule, key);
    const level = await this.engine.levelOf(limit, key);
    const used = usageIn(limit, level);
    const { stored, silent } = await this.engine.resets.everywhere(limit, key);
    audit('reset key', { rule, key, before: { used }, after: { used: 0 }, stored });
    return { used, stored, silent };
  }

  /** Gives a key its allowance back, but not permits, nor a quota that is billed. False if Redis did not confirm it. */
  async restore(rule: string, key: string): Promise<boolean> {
    const limit = this.engine.view.rules.limits.get(rule)?.limitFor(key);
    if (limit === undefined || limit.concurrent || limit.calendar) return true;
    return (await this.engine.resets.everywhere(limit, key)).stored;
  }

  /** A node is a client too, for its callers that have no SDK. */
  private nameOf(id: string): string {
    const { view } = this.engine;
    const node = id === view.id ? this.local.describe() : view.members.get(id);
    return node ? `node ${node.address}` : clientName(id);
  }
}
