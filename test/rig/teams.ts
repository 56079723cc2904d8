// Two teams on one cluster, and callers with their tokens.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, credentials, Metadata, type MethodDefinition, type ServiceError, status } from '@grpc/grpc-js';
import { RateLimitServiceService } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { AdminServiceService } from '../../proto/gen/weir/v1/admin.js';
import { LimiterServiceService } from '../../proto/gen/weir/v1/limiter.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import { digestOf } from '../../server/access/digest.js';
import type { WeirNode } from '../../server/index.js';
import { descriptors, readJson } from '../../server/transport/descriptors.js';
import { callUnary } from '../../wire/unary.js';
import { scratchFolder } from './processes.js';

export const secretOf = (name: string): string => `${name}-SECRET-0123456789`;
export const sha256Of = (name: string): string => digestOf(secretOf(name)).toString('hex');

/** Each token's secret is `secretOf` its name. */
export function accessFile(tokens: Record<string, object>, file = join(scratchFolder(), 'access.yaml')): string {
  const entries = Object.entries(tokens).map(([name, rights]) => [name, { sha256: sha256Of(name), ...rights }]);
  writeFileSync(file, JSON.stringify({ tokens: Object.fromEntries(entries) }));
  return file;
}

export function bearer(name: string): Metadata {
  const metadata = new Metadata();
  metadata.set('authorization', `Bearer ${secretOf(name)}`);
  return metadata;
}

const GRPC: Record<string, MethodDefinition<unknown, unknown>> = {
  ...PeerServiceService,
  ...LimiterServiceService,
  ...RateLimitServiceService,
  ...AdminServiceService,
} as never;

export function describeMethod(path: string) {
  const [, service, name] = path.split('/');
  return descriptors()
    .getService(service!)!
    .methods.find((method) => method.name === name)!;
}

/** Each takes a request in its JSON form, and rejects with the error's code and message in one text. */
export const CALLERS = {
  async gRPC(node: WeirNode, token: string, name: string, request: object = {}) {
    const method = GRPC[name]!;
    const message = readJson(describeMethod(method.path).input, JSON.stringify(request), method.requestDeserialize);
    const client = new Client(node.address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
    try {
      return await callUnary(client, method, message, bearer(token), 20_000);
    } catch (error) {
      const { code, details } = error as ServiceError;
      throw new Error(`${status[code]!.toLowerCase().replace('_', '-')}: ${details}`);
    } finally {
      client.close();
    }
  },
  async HTTP(node: WeirNode, token: string, name: string, request: object = {}) {
    const path = name === 'shouldRateLimit' ? 'json' : `v1/${name in AdminServiceService ? 'admin/' : ''}${name}`;
    const response = await fetch(`http://${node.httpAddress}/${path}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${secretOf(token)}`, 'content-type': 'application/json' },
      body: JSON.stringify(request),
    });
    if (response.ok) return response.json();
    const code = { 401: 'unauthenticated', 403: 'permission-denied' }[response.status] ?? response.status;
    const text = await response.text();
    throw new Error(`${code}: ${text.startsWith('{') ? JSON.parse(text).message : text}`);
  },
};
