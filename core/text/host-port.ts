/** A node's gRPC port, unless it is given another. */
export const DEFAULT_PORT = 50051;

const HOST_PORT = /^(?:\[([\da-f:.]+)\]|([\w.-]*))(?::(\d{1,5}))?$/i;

/** Reads `HOST:PORT`, where either may be left out and an IPv6 host is in brackets. Undefined for other text. */
export function splitHostPort(text: string): { host?: string | undefined; port?: number | undefined } | undefined {
  const match = HOST_PORT.exec(text);
  if (match === null) return undefined;
  const [, ipv6, name, port] = match;
  if (Number(port) > 65_535) return undefined;
  return { host: ipv6 || name || undefined, port: port === undefined ? undefined : Number(port) };
}
