// Real nginx, Caddy, Traefik and HAProxy, on the examples' configurations.
import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type IncomingHttpHeaders, type RequestOptions, request } from 'node:http';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { freePort, Program, scratchFolder } from './processes.js';
import { until } from './servers.js';

interface ReverseProxy {
  readonly command: string;
  /** The file in the example's folder that says where Weir is. */
  readonly file: string;
  readonly ready: RegExp;
  args(folder: string): string[];
  /** Makes the program's configuration from that file. */
  render?(text: string): string;
}

const NGINX: ReverseProxy = {
  command: 'nginx',
  file: 'nginx.conf',
  ready: /using the "\w+" event method/,
  args(folder: string): string[] {
    const settings = 'daemon off; master_process off; error_log stderr notice;';
    return ['-p', folder, '-c', join(folder, this.file), '-e', 'stderr', '-g', settings];
  },
};

function renderIngress(manifest: string): string {
  const { annotations } = parse(manifest).metadata;
  return readFileSync('test/fixtures/ingress-nginx.conf', 'utf8')
    .replace(/\{\{([a-z-]+)\}\}/g, (_, name) => annotations[`nginx.ingress.kubernetes.io/${name}`] ?? '')
    .replace(/weir\.[\w.]+:8080/, '127.0.0.1:8080');
}

const PROXIES = {
  nginx: NGINX,
  'ingress-nginx': { ...NGINX, file: 'ingress.yaml', render: renderIngress },
  caddy: { command: 'caddy', file: 'Caddyfile', ready: /serving initial configuration/, args: () => ['run'] },
  traefik: { command: 'traefik', file: 'routes.yaml', ready: /Starting provider/, args: () => [] },
  haproxy: {
    command: 'haproxy',
    file: 'haproxy.cfg',
    ready: /Using \w+\(\) as the polling/,
    args: () => ['-d', '-f', 'haproxy.cfg'],
  },
} satisfies Record<string, ReverseProxy>;

/** Lengthens an example's timeouts, so that a loaded machine is not taken for an outage. */
export function patient(config: string): string {
  return config.replace(/(timeout:?|timeout connect|timeout server) (250ms|1s)/g, '$1 20s');
}

/** Unlike fetch, it sends the path and Host as they are given. */
export async function send(
  address: string,
  path: string,
  { body, ...options }: RequestOptions & { body?: string } = {},
): Promise<{ status: number; headers: IncomingHttpHeaders; body: string }> {
  const method = body === undefined ? 'GET' : 'POST';
  const call = request(`http://${address}`, { path, method, agent: false, ...options });
  const [response] = await once(call.on('error', () => {}).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

/** Puts a proxy before `app`, asking `node`, in a copy of its example's folder. Resolves to its address. */
export async function startReverseProxy(
  name: keyof typeof PROXIES,
  node: string,
  app: string,
  edit: (config: string) => string = patient,
): Promise<string> {
  const proxy: ReverseProxy = PROXIES[name];
  const port = await freePort();
  const front = `127.0.0.1:${port}`;
  const folder = scratchFolder();
  cpSync(`examples/${name}`, folder, { recursive: true });
  for (const file of readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile())) {
    const path = join(folder, file.name);
    const text = readFileSync(path, 'utf8');
    const config = file.name === proxy.file ? (proxy.render ?? String)(edit(text)) : text;
    const local = config
      .replace(/:8000\b/g, `:${port}`)
      .replace(/127\.0\.0\.1:(8080|3000)\b/g, (_, from) => (from === '8080' ? node : app));
    writeFileSync(path, local);
  }
  const PATH = `${process.env.PATH}:/usr/sbin:${resolve('.tools/bin')}`;
  const env = { PATH, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder };
  await new Program(proxy.command, proxy.args(folder), proxy.ready, env, folder).start();
  // Traefik answers 404 until it has read its routes.
  await until(`${name} answers`, async () => ((await send(front, '/').catch(() => {}))?.status ?? 404) !== 404);
  return front;
}
