// A proxy's operator gives the options of forward-auth in its URL. A visitor must have no say in them.
import type { IncomingMessage } from 'node:http';
import type { HeaderStyle } from '../../../client/gateway/types.js';
import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';

export const FORWARD_AUTH = '/v1/forward-auth';
const NAMES = ['policy', 'headers', 'refuse'];
const CADDY_HEADERS = ['for', 'host', 'method', 'proto', 'uri'].map((name) => `x-forwarded-${name}`);

export interface ForwardAuthOptions {
  readonly policy: string[] | undefined;
  readonly headers: HeaderStyle | undefined;
  /** Every refusal is sent as a 403. */
  readonly as403: boolean;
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
  if (!NAMES.every(sentByVisitor)) return query;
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

/** Options in the path leave no doubt who wrote them, so with those the query is not read. */
export function optionsOf(incoming: IncomingMessage, path: string): ForwardAuthOptions {
  const inPath = path.slice(FORWARD_AUTH.length + 1);
  const options = inPath === '' ? fromQuery(incoming) : fromPath(inPath);
  const refuse = options.get('refuse');
  if (refuse !== null && refuse !== '403') throw invalid(`refuse must be 403, not ${quote(refuse)}`);
  return {
    policy: options.get('policy')?.split(','),
    headers: (options.get('headers') ?? undefined) as HeaderStyle | undefined,
    as403: refuse !== null,
  };
}
