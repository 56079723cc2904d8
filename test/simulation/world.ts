import { createHash } from 'node:crypto';

const TURNS_AT_ONCE = 256;

/** A simulated process: it has a clock of its own, and can be paused or killed. */
export class Process {
  alive = true;
  pausedUntil = 0;
  /** Faults on its network. Each is a count of those in force. */
  lossy = 0;
  slow = 0;
  repeating = 0;
  cutOff = 0;
  cutFromEtcd = 0;
  cutFromPeers = 0;

  constructor(
    readonly name: string,
    readonly offsetMs = 0,
    readonly pace = 1,
  ) {}
}

export interface Event {
  at: number;
  order: number;
  readonly process: Process;
  run: (() => void) | undefined;
}

/** Virtual time, chance and the queue of events. One event and the promises that it settles are one step. */
export class World {
  now = 0;
  steps = 0;
  readonly outside = new Process('outside');
  current = this.outside;
  failure: string | undefined;
  private readonly heap: Event[] = [];
  private order = 0;
  private state: number;
  private digest = 0;

  constructor(readonly seed: number) {
    this.state = createHash('sha256').update(`${seed}`).digest().readInt32LE() || 1;
  }

  /** Stands for every step's time and process, and all that was noted. */
  get trace(): string {
    return `${this.steps}:${(this.digest >>> 0).toString(16)}`;
  }

  note(value: number): void {
    this.digest = Math.imul(this.digest ^ value, 16777619) + 1;
  }

  random(): number {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return (this.state >>> 0) / 2 ** 32;
  }

  between(least: number, most: number): number {
    return least + this.random() * (most - least);
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.random() * items.length)]!;
  }

  fail(what: string): void {
    this.failure ??= `${what} (at ${this.now.toFixed(1)} ms)`;
  }

  at(at: number, process: Process, run: () => void): Event {
    return this.push({ at, order: 0, process, run });
  }

  /** Runs until `end` or the first failure. Each step has a real turn of the event loop, to drain its promises. */
  run(end: number, afterStep: () => void): Promise<void> {
    return new Promise((resolve) => {
      let over = false;
      const turn = () => {
        if (over) return;
        afterStep();
        over = this.failure !== undefined || !this.step(end);
      };
      const turns = () => {
        if (over) return resolve();
        for (let i = 0; i < TURNS_AT_ONCE; i++) setImmediate(turn);
        setImmediate(turns);
      };
      turns();
    });
  }

  private step(end: number): boolean {
    while (this.heap.length > 0 && this.heap[0]!.at <= end) {
      const event = this.pop();
      const { at, process, run } = event;
      if (run === undefined || !process.alive) continue;
      if (at < process.pausedUntil) {
        event.at = process.pausedUntil;
        this.push(event);
        continue;
      }
      this.now = at;
      this.current = process;
      this.steps++;
      this.note(at * 1000 + process.offsetMs);
      run();
      return true;
    }
    return false;
  }

  private push(event: Event): Event {
    const { heap } = this;
    event.order = ++this.order;
    let i = heap.length;
    for (; i > 0 && before(event, heap[(i - 1) >> 1]!); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1]!;
    heap[i] = event;
    return event;
  }

  private pop(): Event {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    let i = 0;
    for (let child = 1; child < heap.length; i = child, child = 2 * i + 1) {
      if (child + 1 < heap.length && before(heap[child + 1]!, heap[child]!)) child++;
      if (!before(heap[child]!, last)) break;
      heap[i] = heap[child]!;
    }
    if (heap.length > 0) heap[i] = last;
    return first;
  }
}

/** The world of the seed that is running. */
export let world = new World(0);

export function enter(next: World): World {
  world = next;
  return next;
}

function before(a: Event, b: Event): boolean {
  return a.at < b.at || (a.at === b.at && a.order < b.order);
}
