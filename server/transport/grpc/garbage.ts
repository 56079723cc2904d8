// What node:http2 leaves of each call would make full collections pause for longer than Envoy waits.
import type { Http2Session } from 'node:http2';
import { isMap, isSet } from 'node:util/types';

/** Far more often than V8 collects its young generation. */
const RENEW_EVERY = 128;
const NO_NAMES: object = Object.create(null);

interface Tables {
  streams: Map<number, unknown>;
  pendingStreams: Set<unknown>;
}

/** Node keeps them under a private symbol. Undefined on a Node that keeps them in another way. */
export function streamTablesOf(session: Http2Session): Tables | undefined {
  return Object.getOwnPropertySymbols(session)
    .map((symbol) => Reflect.get(session, symbol) as Partial<Tables> | undefined)
    .find((state): state is Tables => isMap(state?.streams) && isSet(state.pendingStreams));
}

/**
 * A V8 Map that outgrows its storage leaves the old entries there, with a link to the new storage. Once one such link
 * is in the old generation, it keeps all later storage alive until a full collection, and with it nearly every stream
 * that the connection has had. A copy of the Map has no link from the old one.
 */
function renew(tables: Tables): void {
  tables.streams = new Map(tables.streams);
  tables.pendingStreams = new Set(tables.pendingStreams);
}

/**
 * Each header value holds native memory, which a full collection frees while the process stands still. V8 frees it at
 * once if the value is looked up as a property name and an equal one has been before.
 */
function freeValues(rawHeaders: readonly string[]): void {
  for (let i = 1; i < rawHeaders.length; i += 2) void (rawHeaders[i]! in NO_NAMES);
}

/** Lets the session's calls leave little for a full collection. It changes nothing else. */
export function limitGarbage(session: Http2Session): void {
  const tables = streamTablesOf(session);
  let streams = 0;
  session.on('stream', (_stream: unknown, _headers: unknown, _flags: unknown, rawHeaders: string[]) => {
    freeValues(rawHeaders);
    if (tables && ++streams % RENEW_EVERY === 0) renew(tables);
  });
}
