import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { assetPath } from '../../server/support/assets.js';
import { Authority } from './certificates.js';
import { freePort, scratchFolder } from './processes.js';
import { type Server, startEtcd, startRedis, until, WEIR } from './servers.js';
import { PATIENCE_MS } from './stage.js';

const ROOT: string = dirname(assetPath('package.json'));
const PORT = /(?<=127\.0\.0\.1:|0\.0\.0\.0:|localhost:|listen\(|\bport: |\bPORT=)[1-9]\d{1,4}\b/g;
const LISTENS = /(?<=listen\(|\bport: |\bPORT=)[1-9]\d{1,4}\b/g;
const SERVE = /^[^#\n]*\bweir serve\b(?!.*--help)/gm;
const ONLY_EXPORTS = /^(export .*\n)+$/;
const END = 'The block has ended.';
const STORES: Record<string, () => Promise<Server>> = { 6379: startRedis, 2379: startEtcd };
const CLIENT = "const weir = await (await import('weir')).connect('127.0.0.1:50051');";
/** A client that is given no options. With the defaults, it would take a busy machine for an outage. */
const BARE_CONNECT = /\bconnect\(([^(){}]+)\)/g;
const PATIENT_CONNECT = `connect($1, { deadlineMs: ${PATIENCE_MS}, connectTimeoutMs: ${PATIENCE_MS} })`;

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach(stop));

/** Ends the shell and all that it started. */
async function stop(shell: ChildProcess | undefined): Promise<void> {
  if (!shell || !running.delete(shell)) return;
  try {
    process.kill(-shell.pid!, 'SIGKILL');
  } catch {
    // It has just ended by itself.
  }
  await once(shell, 'close');
}

function accepts(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** Does what a reader of one page would do, in a project that has Weir installed. */
export class Reader {
  private readonly folder = scratchFolder();
  private readonly ports = new Map<string, number>();
  private readonly servers: Server[] = [];
  private readonly shells: ChildProcess[] = [];
  private readonly listeners = new Map<string, ChildProcess>();
  private node: ChildProcess | undefined;

  /** `code` is all the code on the page. */
  static async open(code: string, rules: object): Promise<Reader> {
    const reader = new Reader();
    for (const port of new Set(['50051', '8080', ...(code.match(PORT) ?? [])])) {
      const server = await STORES[port]?.();
      if (server) reader.servers.push(server);
      reader.ports.set(port, server?.port ?? (await freePort()));
    }
    reader.install();
    reader.save('weir.yaml', stringify(rules));
    reader.save('.exports', 'export WEIR_LISTEN=127.0.0.1:50051 WEIR_ADDRESS=127.0.0.1:50051');
    if (code.includes('.pem')) reader.certify();
    return reader;
  }

  localize(text: string): string {
    return text.replace(PORT, (port) => `${this.ports.get(port) ?? port}`).replace(/0\.0\.0\.0:/g, '127.0.0.1:');
  }

  save(path: string, text: string): void {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    const patient = path.endsWith('.mjs') ? text.replace(BARE_CONNECT, PATIENT_CONNECT) : text;
    writeFileSync(join(this.folder, path), this.localize(patient));
  }

  /** Resolves to the output, once the commands have ended and their servers listen. */
  async shell(commands: string): Promise<string> {
    const nodes = commands.match(SERVE)?.length ?? 0;
    if (nodes > 0) await stop(this.node);
    else if (!ONLY_EXPORTS.test(commands)) await this.ensureNode();
    const script = this.localize(commands)
      // `bash -e` overlooks a failure on the left of `&&`.
      .replace(/ && .*[^\\&\n]$/gm, '$&\n[ $? = 0 ]')
      .replace(/^export (?:.*\\\n)*.*/gm, '$&\nexport -p > .exports');
    if (nodes === 0) return this.run(`${script}\necho; echo '${END}'`, commands);
    const output = await this.start(`${script}\nwait`, (text) => text.split('Weir is listening').length > nodes);
    this.node = this.shells.at(-1);
    return output;
  }

  /** Resolves to the output, once the module has run to its end and its servers listen. */
  async script(source: string): Promise<string> {
    await this.ensureNode();
    const client = /\bweir\b(?!['/])/.test(source) && !/\b(const|let) weir\b/.test(source) ? CLIENT : '';
    const file = `block-${this.shells.length}.mjs`;
    this.save(file, `${client}\n${source}\nconsole.log('${END}');`);
    return this.run(`exec node ${file}`, source);
  }

  async close(): Promise<void> {
    await Promise.all([...this.shells.map(stop), ...this.servers.map((server) => server.stop())]);
  }

  private async ensureNode(): Promise<void> {
    if (!this.node) await this.shell('weir serve --http 127.0.0.1:8080');
  }

  /** Runs a script that prints `END`, and waits for the servers that its `source` names. */
  private async run(script: string, source: string): Promise<string> {
    const ports = source.match(LISTENS) ?? [];
    for (const port of ports) await stop(this.listeners.get(port));
    const output = await this.start(script, (text) => text.includes(END));
    for (const port of ports) {
      this.listeners.set(port, this.shells.at(-1)!);
      await until(`port ${port} is open`, () => accepts(this.ports.get(port)!), PATIENCE_MS);
    }
    return output;
  }

  private async start(script: string, done: (output: string) => boolean): Promise<string> {
    const PATH = [join(this.folder, 'node_modules/.bin'), process.env.PATH, join(ROOT, '.tools/bin')].join(':');
    const shell = spawn('bash', ['-e', '-o', 'pipefail', '-c', `. ./.exports\n${script}`], {
      cwd: this.folder,
      env: { ...process.env, PATH, FORCE_COLOR: '0', WEIR_STORE_TIMEOUT: `${PATIENCE_MS}ms` },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    });
    this.shells.push(shell);
    running.add(shell.on('close', () => running.delete(shell)));
    let output = '';
    for (const stream of [shell.stdout, shell.stderr]) stream.on('data', (chunk) => (output += chunk));
    await until('it ends', () => done(output) || !running.has(shell), 60_000).catch(() => {});
    if (!done(output))
      throw new Error(`it ${running.has(shell) ? 'hangs' : `exits with ${shell.exitCode}`}\n${output}`);
    return output;
  }

  private install(): void {
    const modules = join(this.folder, 'node_modules');
    mkdirSync(join(modules, '.bin'), { recursive: true });
    for (const name of readdirSync(join(ROOT, 'node_modules'))) {
      if (!name.startsWith('.')) symlinkSync(join(ROOT, 'node_modules', name), join(modules, name));
    }
    symlinkSync(ROOT, join(modules, 'weir'));
    writeFileSync(join(modules, '.bin/weir'), `#!/bin/sh\nexec node '${WEIR}' "$@"\n`, { mode: 0o755 });
  }

  private certify(): void {
    const authority = new Authority('docs');
    const { cert, key } = authority.issue();
    for (const [name, file] of Object.entries({ 'ca.pem': authority.ca, 'node.pem': cert, 'node.key': key })) {
      copyFileSync(file, join(this.folder, name));
    }
  }
}
