import { deepStrictEqual } from 'node:assert';
import { WeirError } from '../../core/error.js';
import { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { SyncEnd, SyncListener } from '../../wire/transport.js';
import { type Application, NodeApplication, type Surroundings } from './application.js';
import { Nodes } from './nodes.js';
import { ManualTime } from './time.js';
import { authorOf, jsonForm, kindOf, type Side, type Step, type Transcript } from './transcript.js';

const FORMS = { client: jsonForm('SyncRequest', SyncRequest), node: jsonForm('SyncResponse', SyncResponse) };
const OTHER = { client: 'node', node: 'client' } as const;
const CLOSE = 'close';

/** A side has a listener while it is real and has not heard of the stream's end. */
interface Stream {
  readonly address: string;
  readonly listeners: { [side in Side]?: SyncListener<SyncRequest | SyncResponse> };
  readonly closedBy: Set<Side>;
}

/** Runs the real sides of a transcript on a network that takes no time. Every message crosses it as JSON. */
export class Player {
  /** What the real sides have done, oldest first. */
  readonly done: { at: number; step: Step }[] = [];
  readonly time = new ManualTime();
  private readonly application: Application | undefined;
  private readonly nodes: Nodes | undefined;
  private readonly streams: Stream[] = [];
  private readonly inFlight: { from: Side; deliver(): void }[] = [];
  private readonly down = new Set<string>();
  private readonly draining = new Set<string>();
  private readonly held = new Set<Side>();
  private readonly settlementIds: string[] = [];

  /** `thin` takes the place of the Node SDK. */
  constructor(
    { steps }: Transcript,
    real: readonly Side[],
    private readonly thin?: (surroundings: Surroundings) => Application,
  ) {
    const addresses = steps.flatMap(({ call }) => call?.connect?.addresses ?? []);
    if (real.includes('node')) this.nodes = new Nodes(addresses, this.time);
    if (!real.includes('client')) return;
    const open = (address: string, listener: SyncListener<SyncResponse>) => {
      this.emit({ open: address });
      this.streams.at(-1)!.listeners.client = listener;
      return this.endOf('client', this.streams.length);
    };
    const surroundings = { clock: this.time.clock('client', 0), transport: { open } };
    this.application =
      thin?.(surroundings) ?? new NodeApplication(surroundings, (transition) => this.emit({ told: { transition } }));
  }

  /** Carries out a step of the script, or of a side that is not real, and all that follows at once. */
  async play(step: Step): Promise<void> {
    const end = this.time.now + (step.wait ?? 0);
    this.act(step);
    await this.deliver();
    while (this.time.now < end) {
      await this.time.step(end);
      await this.deliver();
    }
  }

  private emit(step: Step): void {
    this.done.push({ at: this.time.now, step: JSON.parse(JSON.stringify(step)) });
    this.act(step);
  }

  private act(step: Step): void {
    const kind = kindOf(step);
    const value = step[kind];
    const actions: Record<string, () => unknown> = {
      note: () => {},
      wait: () => {},
      told: () => {},
      call: () => this.call(step),
      rules: () => this.nodes?.setRules(value),
      drain: () => this.drain(value),
      down: () => this.cutOff(value),
      up: () => this.down.delete(value),
      hold: () => this.held.add(value),
      release: () => this.held.delete(value),
      open: () => this.open(value),
      client: () => this.send('client', value, step.stream),
      node: () => this.send('node', value, step.stream),
    };
    if (!actions[kind]) throw new Error(`a transcript has no step named ${kind}`);
    actions[kind]();
  }

  private call({ call, as, times = 1 }: Step): void {
    for (let i = 0; i < times; i++) this.application?.call(call, as).then((told) => call.cancel || this.emit({ told }));
  }

  private async deliver(): Promise<void> {
    for (;;) {
      await this.time.idle();
      if (await this.application?.idle?.()) continue;
      const next = this.inFlight.findIndex(({ from }) => !this.held.has(from));
      if (next < 0) return;
      this.inFlight.splice(next, 1)[0]!.deliver();
    }
  }

  private open(address: string): void {
    const stream: Stream = { address, listeners: {}, closedBy: new Set() };
    const number = this.streams.push(stream);
    const caller = { name: 'anonymous', role: 'client', address: `stream ${number}` } as const;
    const deliver = () => {
      const end = { ...this.endOf('node', number), thin: this.thin !== undefined };
      const refused = this.down.has(address) || this.draining.has(address);
      if (refused) this.end(stream, new WeirError('unavailable', 'connection refused'));
      else stream.listeners.node = this.nodes?.at(address).accept(end, caller);
    };
    this.inFlight.push({ from: 'client', deliver });
  }

  private endOf(side: Side, number: number): SyncEnd<SyncRequest | SyncResponse> {
    const { closedBy } = this.streams[number - 1]!;
    const emit = (value: unknown) => {
      if (!closedBy.has(side)) this.emit({ [side]: value, ...(number > 1 && { stream: number }) });
    };
    return {
      unsent: 0,
      write: (message, taken) => {
        emit(this.renameSettlements(FORMS[side].write(message as SyncRequest & SyncResponse)));
        if (taken) queueMicrotask(taken);
      },
      close: () => emit(CLOSE),
    };
  }

  /** A client may make these ids any way that it likes, so they are numbered in the order in which they appear. */
  private renameSettlements(message: Step): Step {
    const ids = this.settlementIds;
    for (const settlement of message.report?.settlements ?? []) {
      if (!settlement.id) continue;
      if (!ids.includes(settlement.id)) ids.push(settlement.id);
      settlement.id = `settlement${ids.indexOf(settlement.id) + 1}`;
    }
    return message;
  }

  private send(from: Side, message: object | typeof CLOSE, number = 1): void {
    const stream = this.streams[number - 1]!;
    if (message === CLOSE) stream.closedBy.add(from);
    const deliver = () =>
      message === CLOSE ? this.end(stream) : stream.listeners[OTHER[from]]?.message(FORMS[from].read(message));
    this.inFlight.push({ from, deliver });
  }

  private drain(address: string): void {
    this.draining.add(address);
    this.nodes?.at(address).drain();
  }

  private cutOff(address: string): void {
    this.down.add(address);
    for (const stream of this.streams) {
      if (stream.address === address) this.end(stream, new WeirError('unavailable', 'connection reset'));
    }
  }

  private end({ listeners, closedBy }: Stream, error?: Error): void {
    for (const side of ['client', 'node'] as const) {
      const listener = listeners[side];
      delete listeners[side];
      closedBy.add(side);
      listener?.closed(error);
    }
  }
}

/** Runs a transcript's script on a real client and real nodes, and writes down what they do. */
export async function record(transcript: Transcript): Promise<Transcript> {
  const player = new Player(transcript, ['client', 'node']);
  const steps: Step[] = [];
  let now = 0;
  const waitUntil = (at: number) => {
    if (at > now) steps.push({ wait: at - now });
    now = at;
  };
  await player.play({ rules: transcript.rules });
  for (const step of transcript.steps.filter((each) => !authorOf(each))) {
    if (!step.wait) {
      waitUntil(player.time.now);
      steps.push(step);
    }
    await player.play(step);
    for (const { at, step } of player.done.splice(0)) {
      waitUntil(at);
      steps.push(step);
    }
  }
  waitUntil(player.time.now);
  return { ...transcript, steps };
}

/** Plays the other side's steps to a real one. Rejects unless it does just what is written, in order and on time. */
export async function replay(transcript: Transcript, real: Side): Promise<void> {
  const player = new Player(transcript, [real]);
  await player.play({ rules: transcript.rules });
  for (const step of transcript.steps) {
    if (authorOf(step) === real) deepStrictEqual(player.done.shift(), { at: player.time.now, step });
    else await player.play(step);
  }
  deepStrictEqual(player.done, []);
}
