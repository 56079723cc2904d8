import type { GateRequest } from '../../client/index.js';

/** A GET from 192.0.2.1, unless `fields` say otherwise. */
export function request(
  path: string,
  fields: Partial<GateRequest> & { headers?: Record<string, string | string[]> } = {},
): GateRequest {
  return { method: 'GET', path, address: '192.0.2.1', header: (name) => fields.headers?.[name], ...fields };
}
