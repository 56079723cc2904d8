import { counterId, type Step, type Store, type Verdict } from '../../../core/limits/step.js';
import { type Level, Levels, levelOf } from '../../../core/usage/levels.js';
import type { Clock } from '../../../runtime/clock.js';
import type { Peer, Peers } from '../../cluster/peers.js';
import { SplitStore } from '../split.js';

/** The usage of a shorter limit is not worth a call to every node. */
const RECALLED_PERIOD_MS = 10_000;

/** Raises keys in this node's memory to these levels, and then applies the steps there. */
export type DecideHere = (steps: readonly Step[], levels: readonly Level[]) => Promise<Verdict[]>;

/** Stands in for Redis: each key's owner decides it from memory, from the highest level that any node has heard. */
export class Standby {
  /** What owners have said in this outage. A new owner goes on from it. */
  heard: Levels;
  /** Marks the stored levels that have been taken in this outage. */
  private outage = {};

  /** `stored` is what Redis last said. */
  constructor(
    private readonly stored: Levels,
    private readonly maxKeys: number,
    private readonly peers: Pick<Peers, 'ownerOf' | 'recall'>,
    private readonly here: DecideHere,
    private readonly clock: Clock,
  ) {
    this.heard = new Levels(maxKeys);
  }

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    const unseen = steps.filter(
      ({ limit, key }) => limit.perMs >= RECALLED_PERIOD_MS && !limit.concurrent && !this.heard.get(limit.rule, key),
    );
    const recalled = await this.peers.recall(unseen.map(({ limit, key }) => ({ rule: limit.rule, key })));
    const owners: Store = new SplitStore<Peer | undefined>(
      (s) => this.peers.ownerOf(counterId(s.limit.rule, s.key)),
      (owner, own) => {
        const levels = recalled.filter(({ rule, key }) => this.peers.ownerOf(counterId(rule, key)) === owner);
        const answer = this.applyAt(owner, own, levels);
        return owner ? answer.catch(() => this.applyAt(undefined, own, levels)) : answer;
      },
    );
    const verdicts = await owners.apply(steps);
    for (const v of verdicts) v.degraded = true;
    return verdicts;
  }

  /** Undefined if the key has no usage that this node knows of, or none that `asker` has not taken. */
  levelOf(rule: string, key: string, asker?: object): Level | undefined {
    const heard = this.heard.get(rule, key) ?? this.stored.get(rule, key);
    return heard && (!asker || heard.takenBy !== asker) ? levelOf(key, heard, this.clock.now()) : undefined;
  }

  /** What Redis last told this node of a key that it owns. Given once, because raising to it again would undo a refund. */
  takeStored(rule: string, key: string): Level | undefined {
    const stored = this.stored.get(rule, key);
    if (!stored || stored.takenBy === this.outage || this.heard.get(rule, key)) return undefined;
    stored.takenBy = this.outage;
    return levelOf(key, stored, this.clock.now());
  }

  /** Call when Redis has all the usage again. */
  rest(): void {
    this.heard = new Levels(this.maxKeys);
    this.outage = {};
  }

  private async applyAt(
    owner: Peer | undefined,
    steps: readonly Step[],
    recalled: readonly Level[],
  ): Promise<Verdict[]> {
    const taker = owner ?? this;
    const levels = [...recalled, ...steps.flatMap(({ limit, key }) => this.levelOf(limit.rule, key, taker) ?? [])];
    const verdicts = await (owner ? owner.apply(steps, levels) : this.here(steps, levels));
    const now = this.clock.now();
    for (const [i, s] of steps.entries()) this.heard.remember(s, verdicts[i]!, now, taker);
    return verdicts;
  }
}
