import { checkKey } from '../../core/input.js';
import { counterId } from '../../core/limits/step.js';
import type {
  InspectKeyRequest,
  InspectKeyResponse,
  ResetKeyRequest,
  ResetKeyResponse,
} from '../../proto/gen/weir/v1/admin.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import type { Peers } from '../cluster/peers.js';
import type { Engine } from '../engine/engine.js';
import type { Auditor } from '../support/audit.js';
import type { LocalAdmin } from './local.js';

/** The calls that read and reset one key. */
export class KeysAdmin {
  constructor(
    private readonly engine: Engine,
    private readonly peers: Peers,
    private readonly local: LocalAdmin,
  ) {}

  async inspect({ rule, key }: InspectKeyRequest): Promise<InspectKeyResponse> {
    const { view } = this.engine;
    checkKey(key);
    const limit = view.rules.limitFor(rule, key);
    const overridden = view.rules.limits.get(rule)!.overrides.has(key);
    const owner = view.ownerOf(counterId(rule, key));
    const [{ remaining, resetMs, degraded }, held] = await Promise.all([
      this.engine.levelOf(limit, key),
      owner
        ? this.peers.ask(owner.id, PeerServiceService.listLeases, { rule, key })
        : this.local.listLeases({ rule, key }),
    ]);
    return {
      rule,
      key,
      algorithm: limit.concurrent ? 'concurrency' : limit.algorithm,
      limit: limit.limit,
      perMs: limit.perMs,
      capacity: limit.capacity,
      overridden,
      remaining,
      resetMs,
      degraded,
      owner: (owner ?? this.local.describe()).address,
      ownerSilent: held === undefined,
      leases: held?.leases ?? [],
    };
  }

  async reset({ rule, key }: ResetKeyRequest, audit: Auditor): Promise<ResetKeyResponse> {
    const { view } = this.engine;
    checkKey(key);
    const limit = view.rules.limitFor(rule, key);
    const { remaining, resetMs } = await this.engine.levelOf(limit, key);
    // A key that is warming up has less than its capacity left with nothing used.
    const used = resetMs > 0 ? limit.capacity - remaining : 0;
    const { stored, silent } = await this.engine.resets.everywhere(limit, key);
    audit('reset key', { rule, key, before: { used }, after: { used: 0 }, stored });
    return { used, stored, silent };
  }

  /** Gives a key its allowance back, if the rule limits a rate. False if Redis did not confirm it. */
  async restore(rule: string, key: string): Promise<boolean> {
    const limit = this.engine.view.rules.limits.get(rule)?.limitFor(key);
    return limit?.concurrent !== false || (await this.engine.resets.everywhere(limit, key)).stored;
  }
}
