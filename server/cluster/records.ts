// What nodes store through Coordination. Each value is JSON with a `format` number.
import type { State } from '../../core/breakers/state.js';
import type { Layered } from '../config/edits.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import type { Entry } from './coordination.js';

const FORMAT = 1;
/** Of rules that are stored as a patch, and of its parts. */
export const PATCH_FORMAT = 2;

export const MEMBERS = 'members/';
export const LEADER = 'leader';
export const SHARD_MAP = 'shards';
export const RULES = 'rules';
export const HISTORY = 'history/';
export const PARTS = 'parts/';
export const TURN = 'turn';
export const ENVOY = 'envoy';
export const ROLLOUTS = 'rollouts/';

export type FileKind = 'rules' | 'envoy';

export interface Member {
  readonly id: string;
  /** Where other nodes reach it. */
  readonly address: string;
  readonly clients: number;
  /** It was given a rules file. */
  readonly hasRules: boolean;
  /** It was given an Envoy config. */
  readonly hasEnvoy?: true | undefined;
  /** The digests of those two. Release 0.1 leaves this out. */
  readonly files?: Readonly<Partial<Record<FileKind, string | undefined>>>;
}

export interface LeaderRecord {
  readonly id: string;
}

export interface ShardMap {
  /** A member's id for each shard. */
  readonly owners: readonly string[];
  /** When shards were last taken from a node that had gone, on the cluster's clock. */
  readonly lostAt?: number | undefined;
}

export interface RulesVersion {
  /** Counts from 1. 0 for rules that have never been stored. */
  readonly version: number;
  /** The digest of the rules file under the edits. */
  readonly file: string;
  readonly at: number;
  readonly source: 'file' | 'edit';
  readonly who: string;
  readonly what: string;
  /** The ids of the rules that it changed. Release 0.1 leaves this stale, and it is absent if they are many. */
  readonly changed?: readonly string[] | undefined;
}

/** One version of the rules, whole. Only `rules` must be stored. */
export interface RulesRecord extends Layered, RulesVersion {}

export const UNNUMBERED: Omit<RulesRecord, 'rules'> = {
  edits: {},
  originals: {},
  version: 0,
  file: '',
  at: 0,
  source: 'file',
  who: '',
  what: '',
};

export interface EnvoyRecord {
  readonly domains: EnvoyConfig;
}

/** Which file of one kind should be in force, by its digest. */
export interface RolloutRecord {
  readonly file: string;
  /** Those that came before it, oldest first. */
  readonly superseded: readonly string[];
}

export interface BreakerRecord {
  readonly name: string;
  readonly key: string;
  readonly state: State;
}

export interface BanRecord {
  readonly rule: string;
  readonly key: string;
  /** On the cluster's clock. A later record has a greater `since`. */
  readonly since: number;
  readonly until: number;
  readonly lifted: boolean;
  /** Of bans that grow: how many the key has had, with this one, and when that is forgotten. */
  readonly times?: number | undefined;
  readonly forgetAt?: number | undefined;
  /** Of a lockout that ends before the call which led to it would fit: when that is. */
  readonly overUntil?: number | undefined;
}

export interface PauseRecord extends Pick<BanRecord, 'rule' | 'key' | 'since' | 'until' | 'lifted'> {
  readonly paused: true;
  /** Pauses with an earlier `since` are over, however long they were. A lift sets it, and later pauses pass it on. */
  readonly voidsBefore?: number | undefined;
}

export function encodeRecord(record: object, format: number = FORMAT): string {
  return JSON.stringify({ format, ...record });
}

/** Throws on a format that this release does not know, so that nothing is written over it. */
export function decodeRecord<T>(key: string, entry: Pick<Entry, 'value'>, newest: number = FORMAT): T {
  const { format, ...record } = JSON.parse(entry.value);
  if (format !== FORMAT && format !== newest)
    throw new Error(`${key} is stored in format ${format}; this node reads format ${newest}`);
  return record as T;
}
