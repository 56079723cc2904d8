// Real servers on loopback, for tests, benchmarks and the demo. Whatever is left running dies with this process.
import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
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

/** Above 10080, the last port that `fetch` and browsers refuse. */
const LOWEST_PORT = 10_100;
/** Below the range of outgoing connections, so that a server can be restarted on its port. */
const HIGHEST_PORT = 32_000;
const BLOCK = 100;

async function listenOn(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, '127.0.0.1');
  return (await once(server, 'listening').catch(() => undefined)) && server;
}

/** A process keeps the first port of each block that it uses, so no other picks a port that it has yet to bind. */
async function* ownPorts(): AsyncGenerator<number, never> {
  for (;;) {
    const first = BLOCK * randomInt(LOWEST_PORT / BLOCK, HIGHEST_PORT / BLOCK);
    if (!(await listenOn(first))?.unref()) continue;
    for (let port = first + 1; port < first + BLOCK; port++) {
      const probe = await listenOn(port);
      if (!probe) continue;
      await once(probe.close(), 'close');
      yield port;
    }
  }
}

const ports: AsyncGenerator<number, never> = ownPorts();

export async function freePort(): Promise<number> {
  return (await ports.next()).value;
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
    private readonly cwd?: string,
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once its output matches `ready`. */
  start(): Promise<this> {
    const child = adopt(
      spawn(this.command, this.args, {
        cwd: this.cwd,
        env: { ...process.env, ...this.env },
        stdio: ['ignore', 'pipe', 'pipe'],
      }),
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
