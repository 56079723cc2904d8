// A proxy's operator gives the options of forward-auth in its URL. A visitor must have no say in them.
import type { IncomingMessage } from 'node:http';
import type { HeaderStyle } from '../../../client/gateway/types.js';
import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';

export const FORWARD_AUTH = '/v1/forward-auth';
/** The options that decide which headers are believed are never read from a query, which may be a visitor's. */
const QUERY_NAMES = ['policy', 'headers', 'refuse'];
const NAMES = [...QUERY_NAMES, 'proxy', 'address'];
/** A policy's name may have a slash, so only the first `proxy=envoy` can mark where the options end. */
const ENVOY_URL = new RegExp(`^(${FORWARD_AUTH}/(?:[^?]*?&)??proxy=envoy)(/.*)$`, 's');
const CADDY_HEADERS = ['for', 'host', 'method', 'proto', 'uri'].map((name) => `x-forwarded-${name}`);

export interface ForwardAuthOptions {
  readonly policy: string[] | undefined;
  readonly headers: HeaderStyle | undefined;
  /** Every refusal is sent as a 403. */
  readonly as403: boolean;
  /** Undefined for a proxy that sets X-Forwarded-Method and X-Forwarded-Uri. */
  readonly proxy: 'ingress-nginx' | 'envoy' | undefined;
  /** The header to which the proxy appends its peer. */
  readonly address: 'x-forwarded-for' | 'forwarded';
}

function queryOf(target: string): URLSearchParams {
  const mark = target.indexOf('?');
  return new URLSearchParams(mark < 0 ? '' : target.slice(mark + 1));
}

/** Caddy sets all five and sorts them. nginx sends its own headers first, so a visitor cannot bring that order about. */
function isCaddy({ headers }: IncomingMessage): boolean {
  return `${Object.keys(headers).filter((name) => CADDY_HEADERS.includes(name))}` === `${CADDY_HEADERS}`;
}

/**
 * Caddy gives the visitor's query to a URL that has none, so options that the visitor also sent, all of them, are
 * dropped. That can only add policies. But `refuse=403` stays for other proxies, since nginx may take a 503 for an
 * outage and let it pass.
 */
function fromQuery(incoming: IncomingMessage): URLSearchParams {
  const query = queryOf(incoming.url!);
  if (query.size === 0) return query;
  const visitors = queryOf(`${incoming.headers['x-forwarded-uri']}`);
  const sentByVisitor = (name: string): boolean => !query.has(name) || visitors.getAll(name).includes(query.get(name)!);
  if (!QUERY_NAMES.every(sentByVisitor)) {
    return new URLSearchParams([...query].filter(([name]) => QUERY_NAMES.includes(name)));
  }
  return new URLSearchParams(query.get('refuse') === '403' && !isCaddy(incoming) ? 'refuse=403' : '');
}

function fromPath(text: string): URLSearchParams {
  const options = new URLSearchParams(text);
  const unknown = [...options.keys()].find((name) => !NAMES.includes(name));
  if (unknown !== undefined) throw invalid(`${quote(unknown)} is not an option; there are ${NAMES.join(', ')}`);
  const repeated = NAMES.find((name) => options.getAll(name).length > 1);
  if (repeated) throw invalid(`${repeated} is given twice`);
  return options;
}

function oneOf<T extends string>(options: URLSearchParams, name: string, values: readonly T[]): T | undefined {
  const value = options.get(name) as T | null;
  if (value === null || values.includes(value)) return value ?? undefined;
  throw invalid(`${name} must be ${values.join(' or ')}, not ${quote(value)}`);
}

const envoyTargets = new WeakMap<IncomingMessage, string>();

/**
 * Envoy appends the visitor's path and query to the options. They must come off before routing, which resolves `..`
 * and so would let a visitor reach other options, or another route with the proxy's token.
 */
export function detachEnvoyTarget(incoming: IncomingMessage): void {
  const [, url, target] = ENVOY_URL.exec(incoming.url!) ?? [];
  if (target === undefined) return;
  envoyTargets.set(incoming, target);
  incoming.url = url;
}

/** The visitor's path and query, if Envoy is asking. */
export function envoyTargetOf(incoming: IncomingMessage): string | undefined {
  return envoyTargets.get(incoming);
}

/** Options in the path leave no doubt who wrote them, so with those the query is not read. */
export function optionsOf(incoming: IncomingMessage, path: string): ForwardAuthOptions {
  const inPath = path.slice(FORWARD_AUTH.length + 1);
  const options = inPath === '' ? fromQuery(incoming) : fromPath(inPath);
  const proxy = oneOf(options, 'proxy', ['ingress-nginx', 'envoy']);
  return {
    policy: options.get('policy')?.split(','),
    headers: (options.get('headers') ?? undefined) as HeaderStyle | undefined,
    as403: oneOf(options, 'refuse', ['403']) !== undefined || proxy === 'ingress-nginx',
    proxy,
    address: oneOf(options, 'address', ['x-forwarded-for', 'forwarded']) ?? 'x-forwarded-for',
  };
}
