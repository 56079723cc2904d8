import type { NodeState } from '../../proto/gen/weir/v1/admin.js';
import type {
  FlushHistoryResponse,
  ForgetRequest,
  ForgetResponse,
  ListLeasesRequest,
  ListLeasesResponse,
} from '../../proto/gen/weir/v1/peer.js';
import { steadyNow } from '../../runtime/clock.js';
import type { Engine } from '../engine/engine.js';
import { checkBanRecords, checkPauseRecords } from '../engine/forward-input.js';
import type { History } from '../history/history.js';
import type { Problem } from '../support/problem.js';
import type { Streams } from '../sync/streams.js';
import { describeLines } from './shares.js';

/** Undefined for a store that the node does not use. */
export interface Condition {
  readonly redis: boolean | undefined;
  readonly etcd: boolean | undefined;
  readonly rulesFault: string;
  readonly problems: readonly Problem[];
  readonly redisHeartbeats: number;
}

const MAX_FAULT_LENGTH = 500;
const MAX_PROBLEM_LENGTH = 1000;

const wordFor = (up: boolean | undefined): string => (up === undefined ? 'none' : up ? 'up' : 'down');

/** One node's part of an admin call, whether it took the call itself or another node asks. */
export class LocalAdmin {
  private readonly startedAt = steadyNow();

  constructor(
    private readonly engine: Engine,
    private readonly streams: Streams,
    private readonly history: History,
    private readonly self: () => Condition & { address: string },
  ) {}

  describe(): NodeState {
    const { view, leases } = this.engine;
    const { address, redis, etcd, rulesFault, problems, redisHeartbeats } = this.self();
    return {
      id: view.id,
      address,
      leader: view.leader === view.id,
      shards: view.shardsOf(view.id),
      clients: this.streams.size,
      silent: false,
      redis: wordFor(redis),
      etcd: wordFor(etcd),
      rulesVersion: view.rulesVersion.version,
      leasedKeys: leases.size,
      uptimeMs: Math.round(steadyNow() - this.startedAt),
      rulesFault: rulesFault.slice(0, MAX_FAULT_LENGTH),
      redisHeartbeats,
      problems: problems.map(({ kind, text }) => ({ kind, text: text.slice(0, MAX_PROBLEM_LENGTH) })),
    };
  }

  listLeases({ rule, key }: ListLeasesRequest): ListLeasesResponse {
    const { leases, fairness } = this.engine;
    const { scheduler } = fairness;
    const lines = scheduler.linesOf(rule, key).map(({ line }) => line);
    return { leases: leases.leasesOf(rule, key), line: describeLines(lines, scheduler.clock.now()) };
  }

  async flushHistory(): Promise<FlushHistoryResponse> {
    return { stored: await this.history.flush() };
  }

  forget(request: ForgetRequest): ForgetResponse {
    if (request.ban !== '') checkBanRecords([request.ban]);
    if (request.pause !== '') checkPauseRecords([request.pause]);
    this.engine.resets.here(request);
    return {};
  }
}
