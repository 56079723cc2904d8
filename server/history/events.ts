import prettyMs from 'pretty-ms';
import { isForced, startOf } from '../../core/breakers/state.js';
import type { BanRecord, BreakerRecord, PauseRecord } from '../cluster/records.js';
import { partsOf } from '../config/layer.js';
import type { Engine } from '../engine/engine.js';
import type { Health } from '../health/health.js';
import type { Event } from './event-list.js';

const MAX_CAUSE_LENGTH = 300;
/** A record that is no older was made by the action that is being audited. */
const JUST_MADE_MS = 1000;
const BLANK = { rule: '', key: '', cause: '', author: '', version: 0, id: '' };

type Happening = Pick<Event, 'kind' | 'action'> & Partial<Event>;

/** What the audit lines of these actions hold. */
interface Audited {
  readonly rule: string;
  readonly breaker: string;
  readonly key: string;
  readonly address: string;
  readonly before: string & { readonly leftMs: number; readonly used: number };
  readonly after: string & { readonly leftMs: number };
}

/** Rounded, since a record's two times may be read a millisecond apart. */
const span = (ms: number): string => prettyMs(ms < 1000 ? ms : Math.round(ms / 1000) * 1000, { unitCount: 2 });

/**
 * Turns what a node sees into events. A change of a breaker, ban or pause is told by the node that made it. Any node
 * tells of new rules and of lost nodes, since the node concerned may be gone.
 */
export class EventWatcher {
  private rulesVersion = '';
  private lost = new Set<string>();
  private problems = new Map<string, string>();
  private address = '';

  constructor(
    private readonly engine: Engine,
    private readonly health: Health,
    private readonly record: (event: Event) => void,
  ) {}

  start(address: string): void {
    const { view, breakerStates, bans } = this.engine;
    this.address = address;
    this.lost = new Set(this.health.lost.list.map(({ id }) => id));
    breakerStates.on('change', (record, ours) => ours && this.breakerChanged(record));
    bans.on('change', (record, ours) => ours && !('paused' in record) && this.banChanged(record));
    bans.pauses.on('change', (record, ours, before) => ours && this.pauseChanged(record, before));
    view.on('rules', () => this.rulesChanged());
    view.on('members', () => this.checkNodes());
    this.note({ kind: 'node', action: 'started', key: address });
  }

  stop(): void {
    this.note({ kind: 'node', action: 'stopped', key: this.address, cause: 'it was asked to drain' });
  }

  /** Call about once a second. */
  check(): void {
    this.checkNodes();
    const before = this.problems;
    this.problems = new Map(this.health.problems.map(({ kind, text }) => [kind, text]));
    const node = { kind: 'node', key: this.address } as const;
    const idOf = (kind: string): string => `${kind} ${Math.round(this.engine.view.clock.now())}`;
    for (const [kind, cause] of this.problems) {
      if (!before.has(kind)) this.note({ ...node, action: 'degraded', cause, id: idOf(kind) });
    }
    for (const kind of before.keys()) {
      if (!this.problems.has(kind)) this.note({ ...node, action: 'recovered', cause: `${kind} ended`, id: idOf(kind) });
    }
  }

  /** Takes an audit line. Where the change has made an event already, this one takes its place, with the author. */
  audited(action: string, what: object, author: string): void {
    const { rule, breaker, key, address, before, after } = what as Audited;
    const { bans, view } = this.engine;
    const same = (made: Pick<BanRecord, 'since'> | undefined): Partial<Event> => ({
      ...{ rule, key, author },
      ...(made && { atMs: made.since }),
    });
    if (action === 'set breaker') {
      this.note({ kind: 'breaker', action: after, rule: breaker, key, author, cause: `it was ${before}` });
    } else if (action === 'lift ban' || action === 'lift pause') {
      const [kind, list] = action === 'lift ban' ? (['ban', bans] as const) : (['pause', bans.pauses] as const);
      this.note({ ...same(list.lastOf(rule, key)), kind, action: 'lifted', cause: `${span(before.leftMs)} was left` });
    } else if (action === 'pause key') {
      const made = bans.pauses.lastOf(rule, key);
      if (made === undefined || view.clock.now() - made.since > JUST_MADE_MS) return;
      this.note({ ...same(made), kind: 'pause', action: 'paused', cause: `for ${span(made.until - made.since)}` });
    } else if (action === 'reset key') {
      this.note({ kind: 'key', action: 'reset', rule, key, author, cause: `it had used ${Math.round(before.used)}` });
    } else if (action === 'dismiss node') {
      this.note({ kind: 'node', action: 'dismissed', key: address, author });
    }
  }

  private breakerChanged({ name, key, state }: BreakerRecord): void {
    // Only an operator sets these, and the audit line tells who.
    if (isForced(state) || (state.name === 'closed' && state.trips === 0)) return;
    const cause =
      state.name === 'open' ? state.cause : state.name === 'closed' ? 'probes passed' : 'its open time ended';
    this.note({ atMs: startOf(state), kind: 'breaker', action: state.name, rule: name, key, cause });
  }

  private banChanged({ rule, key, since, until, lifted }: BanRecord): void {
    const why = this.engine.view.rules.bans.has(rule) ? 'it was refused too often' : 'it went over its limit';
    const cause = lifted ? 'the key was reset' : `for ${span(until - since)}, since ${why}`;
    this.note({ atMs: since, kind: 'ban', action: lifted ? 'lifted' : 'banned', rule, key, cause });
  }

  private pauseChanged({ rule, key, since, until, lifted }: PauseRecord, before: PauseRecord | undefined): void {
    // Each worker that meets one refusal may lengthen the pause a little.
    if (!lifted && before !== undefined && this.engine.bans.pauses.describe(before).leftMs > 0) return;
    const cause = lifted ? 'the key was reset' : `for ${span(until - since)}, as a client asked`;
    this.note({ atMs: since, kind: 'pause', action: lifted ? 'lifted' : 'paused', rule, key, cause });
  }

  /** An event for each rule, which names no other, since its team can read it. */
  private rulesChanged(): void {
    const { version, at, source, who, what, changed } = this.engine.view.rulesVersion;
    if (version <= 1 || this.rulesVersion === `${version} ${at}`) return;
    this.rulesVersion = `${version} ${at}`;
    const author = source === 'file' ? `the rules file of ${who}` : who;
    const event = { atMs: at, kind: 'rule', action: 'changed', author, version } as const;
    if (changed === undefined) this.note({ ...event, cause: what });
    for (const id of changed ?? []) {
      const cause = changed!.length === 1 ? what.replace(/; ended \d+ of the edits$/, '') : `${id}, among other rules`;
      this.note({ ...event, rule: partsOf(id).name, cause, id: `${version} ${at}` });
    }
  }

  private checkNodes(): void {
    const { list } = this.health.lost;
    for (const { id, address } of list) {
      if (!this.lost.has(id)) this.note({ kind: 'node', action: 'lost', key: address, cause: 'it did not drain', id });
    }
    this.lost = new Set(list.map(({ id }) => id));
  }

  private note(happening: Happening): void {
    const { atMs = this.engine.view.clock.now(), cause = '' } = happening;
    this.record({ ...BLANK, ...happening, atMs: Math.round(atMs), cause: cause.slice(0, MAX_CAUSE_LENGTH) });
  }
}
