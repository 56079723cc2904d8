// Real servers on loopback, for tests, benchmarks and the demo. Whatever is left running dies with this process.
import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const START_MS = 30_000;
const children = new Set<ChildProcess>();
const folders: string[] = [];

export function cleanUp(): void {
  for (const child of children) child.kill('SIGKILL');
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

process.on('exit', cleanUp);
process.on('SIGINT', () => process.exit(130));
process.on('SIGTERM', () => process.exit(143));

export function adopt<T extends ChildProcess>(child: T): T {
  children.add(child);
  child.on('exit', () => children.delete(child));
  return child;
}

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'weir-'));
  folders.push(folder);
  return folder;
}

let nextPort: number = randomInt(10_000, 30_000);

/** From below the range of outgoing connections, so that a server can be restarted on its port. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = nextPort++;
    const probe = createServer().listen(port, '127.0.0.1');
    if (await once(probe, 'listening').catch(() => undefined)) {
      await once(probe.close(), 'close');
      return port;
    }
  }
}

/** A program that can be stopped and started again with the same arguments. */
export class Program {
  /** The end of what it printed since it was last started. */
  output = '';
  private child: ChildProcess | undefined;

  constructor(
    private readonly command: string,
    private readonly args: readonly string[],
    private readonly ready: RegExp,
    private readonly env: Record<string, string> = {},
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once its output matches `ready`. */
  start(): Promise<this> {
    const child = adopt(
      spawn(this.command, this.args, { env: { ...process.env, ...this.env }, stdio: ['ignore', 'pipe', 'pipe'] }),
    );
    this.child = child;
    this.output = '';
    return new Promise((resolve, reject) => {
      const fail = (why: string): void => reject(new Error(`${this.command} ${why}\n${this.output}`));
      const timer = setTimeout(fail, START_MS, 'did not start in time').unref();
      const read = (chunk: Buffer): void => {
        this.output = (this.output + chunk).slice(-200_000);
        if (!this.ready.test(this.output)) return;
        clearTimeout(timer);
        resolve(this);
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.on('error', (error) => fail(`could not be run (${error.message}); "make servers" installs the servers`));
      child.on('close', (code) => fail(`exited with ${code}`));
    });
  }

  signal(signal: NodeJS.Signals): void {
    this.child?.kill(signal);
  }

  /** Resolves to the exit code. */
  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    const { child } = this;
    if (child && children.has(child) && child.kill(signal)) await once(child, 'exit');
    return child?.exitCode ?? null;
  }
}
