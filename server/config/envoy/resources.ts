// Reads the resources of an xDS response as if each were a config file.
import { quote } from '../../../core/error.js';
import { RateLimitConfig, type RateLimitDescriptor } from '../../../proto/gen/ratelimit/config/ratelimit/v3/config.js';
import type { EnvoyConfig } from './config.js';
import { ConfigJoiner, refusal } from './join.js';
import { UNITS } from './units.js';

export const CONFIG_TYPE_URL = 'type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig';

/** About as deep as a file's descriptors can nest. */
const MAX_DEPTH = 32;

export interface Resource {
  readonly typeUrl: string;
  readonly value: Uint8Array;
}

function decode({ typeUrl, value }: Resource): RateLimitConfig {
  if (typeUrl !== CONFIG_TYPE_URL) throw refusal(`a resource has the type ${quote(typeUrl)}, not RateLimitConfig`);
  try {
    return RateLimitConfig.decode(value);
  } catch (error) {
    throw refusal(`a resource cannot be decoded: ${(error as Error).message}`);
  }
}

function unitName(unit: number): string {
  return unit === 0 ? '' : (UNITS.find(({ wire }) => wire === unit)?.name ?? `${unit}`);
}

function asInFile(descriptors: readonly RateLimitDescriptor[], where: string, depth: number): object[] {
  if (depth > MAX_DEPTH && descriptors.length > 0) throw refusal(`${where}descriptors nest over ${MAX_DEPTH} deep`);
  return descriptors.map(({ key, value, rateLimit: limit, descriptors: below, shadowMode, quotaMode, metadata }) => ({
    key,
    value,
    rate_limit: limit && {
      unit: unitName(limit.unit),
      requests_per_unit: limit.requestsPerUnit,
      unlimited: limit.unlimited,
      name: limit.name,
      replaces: limit.replaces.length > 0 ? limit.replaces : undefined,
    },
    descriptors: asInFile(below, where, depth + 1),
    shadow_mode: shadowMode,
    quota_mode: quotaMode,
    metadata,
  }));
}

export function readResources(resources: readonly Resource[], merge: boolean, calendarMonth: boolean): EnvoyConfig {
  const joiner = new ConfigJoiner('xDS', 'resource', merge, calendarMonth);
  // A server may list them in any order, and every node must come to the same config.
  const configs = resources.map(decode).sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
  for (const { name, domain, descriptors } of configs) {
    const where = `resource ${quote(name)}: `;
    joiner.add({ domain, descriptors: asInFile(descriptors, where, 1) }, () => where);
  }
  return joiner.config;
}
