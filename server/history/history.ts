import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { WeirError } from '../../core/error.js';
import type { GetHistoryRequest, GetHistoryResponse } from '../../proto/gen/weir/v1/history.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import { within } from '../../runtime/deadline.js';
import type { Peers } from '../cluster/peers.js';
import type { Engine } from '../engine/engine.js';
import type { Health } from '../health/health.js';
import { repeat } from '../health/repeat.js';
import type { NameFilter, Traffic } from '../stats/traffic.js';
import type { RedisStore } from '../store/redis/redis.js';
import { EventWatcher } from './events.js';
import { type HistoryFolder, LocalHistory } from './local-store.js';
import { HistoryQuery } from './query.js';
import { Recorder } from './recorder.js';
import { expiryOf, KINDS, LONGEST_RETENTION_MS, MINUTE_MS, nameOf, parseName, startsIn } from './records.js';
import { RedisHistory } from './redis-store.js';
import { rangeOf, resolve } from './request.js';
import { LIVE, LIVE_KEPT_MS, SavedTrafficKeeper } from './saved-traffic.js';
import { HistoryWriter } from './writer.js';

/** A node that dies loses what it has seen since its last write. */
const WRITE_EVERY_SECONDS = 5;
const PEER_DEADLINE_MS = 700;
/** Nodes that write at one moment would have to try again. */
const STAGGER_MS = 15;
const LAST_WRITE_MS = 2000;
const MOST_QUERIES = 16;

export interface HistoryParts {
  readonly engine: Engine;
  readonly peers: Peers;
  readonly health: Health;
  readonly redis: RedisStore | undefined;
  /** Where a node with no Redis keeps it. */
  readonly folder: HistoryFolder | undefined;
  /** This node's live view. */
  readonly traffic: Traffic;
}

/** A node's part in the cluster's history: it records, writes and answers. */
export class History {
  private readonly store: RedisHistory | LocalHistory;
  private readonly recorder = new Recorder();
  private readonly writer: HistoryWriter;
  private readonly events: EventWatcher;
  private readonly live: SavedTrafficKeeper;
  private readonly retentionMs: number;
  private readonly log: Logger;
  private readonly stopping = new AbortController();
  private started = false;
  private shortened = false;
  private queries = 0;
  private saving: Promise<unknown> | undefined;

  constructor(
    { historyMs, namespace, log }: { historyMs: number; namespace: string; log: Logger },
    private readonly parts: HistoryParts,
  ) {
    const { engine, health, redis, folder, traffic } = parts;
    this.retentionMs = historyMs;
    this.log = log;
    this.store = redis ? new RedisHistory(redis, namespace) : new LocalHistory(folder, this.now, log);
    this.writer = new HistoryWriter(this.store, engine.view.id, historyMs, this.now, log);
    this.events = new EventWatcher(engine, health, (event) => this.on && this.recorder.event(event));
    this.live = new SavedTrafficKeeper(this.store, engine.view, traffic);
  }

  private get on(): boolean {
    return this.retentionMs > 0;
  }

  private readonly now = (): number => this.parts.engine.view.clock.now();

  /** Call before the node serves. */
  async open(): Promise<void> {
    if (!(this.store instanceof LocalHistory)) return;
    await this.store.start((name) => {
      if (name.split('.')[0] === LIVE) return this.on ? this.now() + LIVE_KEPT_MS : 0;
      const record = parseName(name);
      return record && expiryOf(record.kind, record.start, this.retentionMs);
    });
  }

  /** Call just before the node becomes a member. */
  start(address: string): void {
    this.started = true;
    this.events.start(address);
    // Nodes that start together do not write together.
    let seconds = Math.floor(Math.random() * WRITE_EVERY_SECONDS);
    repeat(this.stopping.signal, async () => {
      this.events.check();
      if (++seconds % WRITE_EVERY_SECONDS !== 0) return;
      this.saving ??= Promise.allSettled([this.save(), this.shorten()]).finally(() => {
        this.saving = undefined;
      });
    });
  }

  usage(usage: Usage): void {
    if (this.on) this.recorder.usage(usage, this.now());
  }

  audited(action: string, what: object, author: string): void {
    this.events.audited(action, what, author);
  }

  /** Resolves to whether all that this node has seen is in the store. */
  async flush(): Promise<boolean> {
    return (await this.writer.flush(() => this.recorder.drainTo(this.writer))) && this.on;
  }

  /** The last two minutes of the nodes that have gone, or are silent. */
  async trafficWithout(answered: ReadonlySet<string>): Promise<Traffic | undefined> {
    return this.on ? this.live.without(answered) : undefined;
  }

  /** With `scope`, only of those rules. */
  async get(given: GetHistoryRequest, scope?: NameFilter): Promise<GetHistoryResponse> {
    const { store, retentionMs } = this;
    const now = this.now();
    const request = resolve(given, now);
    const range = rangeOf(request, now, retentionMs);
    if (this.queries >= MOST_QUERIES) throw new WeirError('overloaded', 'too many calls for history are under way');
    this.queries++;
    try {
      const recent = this.on && request.pageToken === '' && range.untilMs > now - MINUTE_MS;
      const lateNodes = recent ? await this.flushAll() : [];
      return { ...(await new HistoryQuery(store, request, range, now, scope).answer()), retentionMs, lateNodes };
    } catch (error) {
      // The cause may name what a limited token must not see.
      const cause = scope ? 'its store does not answer' : (error as Error).message;
      throw new WeirError('not-stored', `cannot read the history: ${cause}`);
    } finally {
      this.queries--;
    }
  }

  /** Call after the last decision, while the store is still open. */
  async close(): Promise<void> {
    this.stopping.abort();
    if (!this.started) return;
    this.events.stop();
    const last = Promise.resolve(this.saving).then(() => this.save());
    const stored = await within(LAST_WRITE_MS, 'the store', last).catch(() => false);
    if (this.on && !stored) this.log.warn('stopping with history that could not be stored');
  }

  /** As `flush`, with the live view, and on a lone node to disk. */
  async save(): Promise<boolean> {
    const stored = await this.flush();
    // The writer has told of a store that is down.
    if (this.on) await this.live.save().catch(() => {});
    if (this.store instanceof LocalHistory) await this.store.save();
    return stored;
  }

  /** Has every node write what it has, so that an answer is up to date. Resolves to those that did not. */
  private async flushAll(): Promise<string[]> {
    const { peers, engine } = this.parts;
    const { id: own, members } = engine.view;
    const flush = async (id: string, turn: number): Promise<boolean | undefined> => {
      await sleep(turn * STAGGER_MS);
      return (await peers.ask(id, PeerServiceService.flushHistory, {}, PEER_DEADLINE_MS))?.stored;
    };
    const nodes = [own, ...engine.view.others.map(({ id }) => id)];
    const addresses = nodes.map((id) => members.get(id)?.address ?? 'this node');
    const here = within(PEER_DEADLINE_MS, 'the store', this.flush()).catch(() => false);
    const stored = await Promise.all(nodes.map((id, turn) => (id === own ? here : flush(id, turn))));
    return addresses.filter((_, i) => !stored[i]);
  }

  /** Records that were stored under a longer retention would otherwise stay for all of that. */
  private async shorten(): Promise<void> {
    const { store, retentionMs } = this;
    const { leader, id } = this.parts.engine.view;
    if (this.shortened || retentionMs >= LONGEST_RETENTION_MS || leader !== id) return;
    if (!(store instanceof RedisHistory)) return;
    const now = this.now();
    const records = KINDS.flatMap((kind) =>
      startsIn(kind, now - kind.keepMs, now).map((start) => ({
        name: nameOf(kind, start),
        lifeMs: expiryOf(kind, start, retentionMs) - now,
      })),
    );
    await store.expire(records);
    this.shortened = true;
  }
}
