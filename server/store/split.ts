import {
  CHARGE,
  counterId,
  join,
  refuses,
  requestEnd,
  type Step,
  type Store,
  undoing,
  type Verdict,
} from '../../core/limits/step.js';
import { partitionOf } from './partition.js';

/** Steps bound for one part, and where each stands in the whole batch. */
interface Share {
  readonly steps: Step[];
  readonly positions: number[];
}

function shareFor<P>(shares: Map<P, Share>, part: P): Share {
  let share = shares.get(part);
  if (share === undefined) {
    share = { steps: [], positions: [] };
    shares.set(part, share);
  }
  return share;
}

/**
 * A store made of parts that share no transaction: the slots of a Redis Cluster, or the memories of several
 * owners. A request that spans parts is charged in each, and refunded if any refuses. If a part fails, the
 * whole batch does, so what the other parts charged is refunded.
 */
export class SplitStore<P> implements Store {
  constructor(
    private readonly partOf: (s: Step) => P,
    private readonly applyIn: (part: P, steps: readonly Step[]) => Promise<Verdict[]>,
  ) {}

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    const shares = new Map<P, Share>();
    const requests: Share[][] = [];
    for (let start = 0, end = 0; start < steps.length; start = end) {
      end = requestEnd(steps, start);
      const request = new Map<P, Share>();
      for (let i = start; i < end; i++) {
        const share = shareFor(request, this.partOf(steps[i]!));
        share.steps.push(steps[i]!);
        share.positions.push(i);
      }
      requests.push([...request.values()]);
      for (const [part, piece] of request) {
        const share = shareFor(shares, part);
        share.steps.push(...(request.size > 1 ? join(piece.steps) : piece.steps));
        share.positions.push(...piece.positions);
      }
    }
    const verdicts = new Array<Verdict>(steps.length);
    const results = await Promise.allSettled(
      [...shares].map(async ([part, share]) => {
        const answers = await this.applyIn(part, share.steps);
        for (const [i, position] of share.positions.entries()) verdicts[position] = answers[i]!;
      }),
    );
    const failure = results.find((result) => result.status === 'rejected');
    const passes = ({ positions }: Share): boolean =>
      positions.every((i) => verdicts[i] !== undefined && !refuses(steps[i]!, verdicts[i]));
    const refunds = requests
      .filter((pieces) => failure || (pieces.length > 1 && !pieces.every(passes)))
      .flatMap((pieces) => refundsFor(pieces.filter(passes), steps, verdicts));
    // The outcome stands even if its refunds are lost.
    if (refunds.length > 0) await this.apply(refunds).catch(() => {});
    if (failure) throw failure.reason;
    return verdicts;
  }
}

/** One store over the partitions of Redis, so that the loss of one primary need not touch the keys of the others. */
export function overPartitions(stores: readonly Store[]): Store {
  if (stores.length === 1) return stores[0]!;
  return new SplitStore<Store>(
    (s) => stores[partitionOf(counterId(s.limit.rule, s.key), stores.length)]!,
    (store, steps) => store.apply(steps),
  );
}

function refundsFor(passed: readonly Share[], steps: readonly Step[], verdicts: readonly Verdict[]): Step[] {
  const refunds: Step[] = [];
  const refunded = new Map<string, number>();
  for (const i of passed.flatMap((piece) => piece.positions)) {
    const { limit, key, operation, cost } = steps[i]!;
    const v = verdicts[i]!;
    if (operation !== CHARGE || !v.fits) continue;
    refunds.push(undoing(steps[i]!, v));
    const id = counterId(limit.rule, key);
    refunded.set(id, (refunded.get(id) ?? 0) + cost);
    v.remaining += refunded.get(id)!;
  }
  return refunds;
}
