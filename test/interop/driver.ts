// The harness's end of a driver, as docs/conformance.md describes it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { SyncRequest, SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { SyncEnd } from '../../wire/transport.js';
import { type Application, NodeApplication, type Surroundings } from '../conformance/application.js';
import type { Step } from '../conformance/transcript.js';
import { adopt } from '../rig/processes.js';

export const DRIVERS = {
  python: ['.tools/venv/bin/python', 'sdk/python/tests/driver.py'],
  go: ['.tools/bin/go-driver'],
} as const;
export type Language = keyof typeof DRIVERS;

/** A thin client in its own process. Without `surroundings`, it has the real clock and network. */
export class Driver implements Application {
  private readonly child;
  private readonly exited: Promise<never>;
  private readonly calls = new Map<number, (told: Step) => void>();
  private readonly streams: SyncEnd<SyncRequest>[] = [];
  /** In manual mode, lines go one at a time, so that calls start in their order. */
  private readonly unsent: Step[] = [];
  private readonly results: [id: number, told: Step][] = [];
  private onIdle = () => {};
  private onExit = (_: Error) => {};

  constructor(
    language: Language,
    private readonly surroundings?: Surroundings,
  ) {
    const [command, ...args] = DRIVERS[language];
    const env = { ...process.env, PYTHONPATH: 'sdk/python/src', WEIR_DRIVER: surroundings ? 'manual' : 'live' };
    this.child = adopt(spawn(command, args, { env, stdio: ['pipe', 'pipe', 'inherit'] }));
    this.exited = once(this.child, 'close').then(([code]) =>
      Promise.reject(new Error(`the driver exited with ${code}`)),
    );
    this.exited.catch((error) => this.onExit(error));
    this.child.stdin.on('error', () => {});
    createInterface(this.child.stdout).on('line', (line) => line.startsWith('{') && this.read(JSON.parse(line)));
    surroundings?.clock.every(1, () => this.send({ advance: 1 }));
  }

  call(call: Step, as?: string): Promise<Step> {
    const id = this.calls.size + 1;
    const told = new Promise<Step>((resolve) => this.calls.set(id, resolve));
    this.send({ id, call, as });
    return this.surroundings ? told : Promise.race([told, this.exited]);
  }

  async idle(): Promise<boolean> {
    if (this.unsent.length === 0) return false;
    for (let line = this.unsent.shift(); line; line = this.unsent.shift()) {
      this.write(line);
      await new Promise<void>((resolve, reject) => {
        this.onIdle = resolve;
        this.onExit = reject;
      });
    }
    // Threads may finish in any order.
    for (const [id, told] of this.results.splice(0).sort(([a], [b]) => a - b)) this.calls.get(id)!(told);
    return true;
  }

  close(): void {
    this.child.kill('SIGKILL');
  }

  private send(line: Step): void {
    if (this.surroundings) this.unsent.push(line);
    else this.write(line);
  }

  private write(line: Step): void {
    this.child.stdin.write(`${JSON.stringify(line)}\n`);
  }

  private read({ id, told, open, stream, message, idle }: Step): void {
    if (idle) this.onIdle();
    else if (id && this.surroundings) this.results.push([id, told ?? {}]);
    else if (id) this.calls.get(id)!(told ?? {});
    else if (open) this.open(open);
    else if (message === undefined) this.streams[stream - 1]!.close();
    else this.streams[stream - 1]!.write(SyncRequest.decode(Buffer.from(message, 'base64')));
  }

  private open(address: string): void {
    const stream = this.streams.length + 1;
    const encoded = (message: SyncResponse) => Buffer.from(SyncResponse.encode(message).finish()).toString('base64');
    const end = this.surroundings!.transport.open(address, {
      message: (message) => this.send({ stream, message: encoded(message) }),
      closed: () => this.send({ stream, closed: true }),
    });
    this.streams.push(end);
  }
}

export const SDKS = ['node', ...Object.keys(DRIVERS)] as ('node' | Language)[];

/** An application on any of the three SDKs, with the real clock and network. */
export function liveApplication(sdk: 'node' | Language): Application & { close(): unknown } {
  if (sdk !== 'node') return new Driver(sdk);
  const application = new NodeApplication();
  return { call: application.call.bind(application), close: () => application.call({ close: {} }) };
}
