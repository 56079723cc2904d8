import type { HistoryEvent } from '../../proto/gen/weir/v1/history.js';
import { bytesOf, type Claim, type Summary, shareRoom } from './summary.js';

export const EVENT_KINDS = ['breaker', 'ban', 'pause', 'key', 'rule', 'node'] as const;

/** Left-out events are counted for so many rules, and beyond those under no name. */
const MOST_COUNTED_RULES = 20;

export interface Event extends HistoryEvent {
  readonly kind: (typeof EVENT_KINDS)[number];
  /** With the kind, action, rule and key, it names an event that several nodes may see at different times. */
  readonly id: string;
}

const FIELDS = ['atMs', 'kind', 'action', 'rule', 'key', 'cause', 'author', 'version', 'id'] as const;

export interface SavedEvents {
  /** Each holds the `FIELDS`, in order. */
  readonly events: (string | number)[][];
  readonly leftOut: [rule: string, count: number][];
}

const savedEvent = (event: Event): (string | number)[] => FIELDS.map((field) => event[field]);

export function identityOf({ kind, action, rule, key, id, atMs }: Event): string {
  return JSON.stringify([kind, action, rule, key, id || atMs]);
}

/** What happened, each event once. */
export class EventList implements Summary {
  /** By their identity. */
  readonly events = new Map<string, Event>();
  /** How many found no room, by rule. */
  readonly leftOut = new Map<string, number>();

  /** Of two records of one event, the one with an author is kept, or else the earlier. */
  add(event: Event): void {
    const identity = identityOf(event);
    const known = this.events.get(identity);
    const better = known && (known.author === event.author ? event.atMs < known.atMs : event.author !== '');
    if (known === undefined || better) this.events.set(identity, event);
  }

  load({ events, leftOut }: SavedEvents): void {
    for (const saved of events) this.add(Object.fromEntries(FIELDS.map((field, i) => [field, saved[i]])) as never);
    for (const [rule, count] of leftOut) this.countLeftOut(rule, count);
  }

  save(): SavedEvents {
    return { events: [...this.events.values()].map(savedEvent), leftOut: [...this.leftOut] };
  }

  /** Each rule keeps its first events of each kind, so a flood of bans hides neither a trip nor what a person did. */
  trim(bytes: number): void {
    const lists = new Map<string, Claim<Event>[]>();
    for (const event of [...this.events.values()].sort((a, b) => a.atMs - b.atMs)) {
      const group = `${event.kind} ${event.author === ''} ${event.rule}`;
      if (!lists.has(group)) lists.set(group, []);
      lists.get(group)!.push({ item: event, bytes: bytesOf(savedEvent(event)) });
    }
    const kept = shareRoom([...lists.values()], bytes);
    for (const [identity, event] of this.events) {
      if (kept.has(event)) continue;
      this.events.delete(identity);
      this.countLeftOut(event.rule, 1);
    }
  }

  private countLeftOut(rule: string, count: number): void {
    const name = this.leftOut.has(rule) || this.leftOut.size < MOST_COUNTED_RULES ? rule : '';
    this.leftOut.set(name, (this.leftOut.get(name) ?? 0) + count);
  }
}
