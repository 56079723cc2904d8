// Real nginx, Caddy and Traefik, on the examples' configurations.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type IncomingHttpHeaders, type RequestOptions, request } from 'node:http';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { freePort, Program, scratchFolder } from './processes.js';
import { until } from './servers.js';

const PROXIES = {
  nginx: {
    example: 'examples/nginx/nginx.conf',
    ready: /using the "\w+" event method/,
    args: (file: string, folder: string): string[] => [
      ...['-p', folder, '-c', file, '-e', 'stderr'],
      ...['-g', 'daemon off; master_process off; error_log stderr notice;'],
    ],
  },
  caddy: {
    example: 'examples/caddy/Caddyfile',
    ready: /serving initial configuration/,
    args: (file: string): string[] => ['run', '--adapter', 'caddyfile', '--config', file],
  },
  traefik: {
    example: 'examples/traefik/routes.yaml',
    ready: /Starting provider/,
    args: (file: string, _folder: string, front: string): string[] => [
      ...[`--entryPoints.web.address=${front}`, `--providers.file.filename=${file}`],
      ...['--global.checkNewVersion=false', '--log.level=INFO'],
    ],
  },
};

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

/** Puts a proxy before `app`, asking `node`. Resolves to its address. */
export async function startReverseProxy(
  name: keyof typeof PROXIES,
  node: string,
  app: string,
  edit: (config: string) => string,
): Promise<string> {
  const { example, ready, args } = PROXIES[name];
  const port = await freePort();
  const front = `127.0.0.1:${port}`;
  const config = readFileSync(example, 'utf8')
    .replace(/127\.0\.0\.1:(8080|3000)/g, (_, from) => (from === '8080' ? node : app))
    .replace(/:8000\b/g, `:${port}`)
    .replace(/_timeout (250ms|1s)/g, '_timeout 20s');
  const folder = scratchFolder();
  const file = join(folder, 'config.yaml');
  writeFileSync(file, edit(config));
  const PATH = `${process.env.PATH}:/usr/sbin:${resolve('.tools/bin')}`;
  const env = { PATH, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder };
  await new Program(name, args(file, folder, front), ready, env).start();
  // Traefik answers 404 until it has read its routes.
  await until(`${name} answers`, async () => ((await send(front, '/').catch(() => {}))?.status ?? 404) !== 404);
  return front;
}
