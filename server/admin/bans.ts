import { checkKey, invalid } from '../../core/input.js';
import { parseIp } from '../../core/policies/address.js';
import { findPage } from '../../core/text/search.js';
import type {
  LiftBanRequest,
  LiftBanResponse,
  ListBansRequest,
  ListBansResponse,
} from '../../proto/gen/weir/v1/admin.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import type { Grant } from '../access/grant.js';
import type { BanList } from '../bans/ban-list.js';
import { readableKey } from '../config/envoy/readable.js';
import type { Auditor } from '../support/audit.js';
import type { KeysAdmin } from './keys.js';

function compareText(a: string, b: string): number {
  return a === b ? 0 : a < b ? -1 : 1;
}

function byRuleAndKey(a: Ban, b: Ban): number {
  return compareText(a.rule, b.rule) || compareText(a.key, b.key);
}

export function bansInForce(banList: BanList): Ban[] {
  return [...banList.inForce, ...banList.pauses.inForce];
}

export function listBans(
  banList: BanList,
  { search = '', offset = 0, pageSize }: ListBansRequest,
  grant?: Grant,
): ListBansResponse {
  checkKey(search, 'search');
  const own = bansInForce(banList).filter(({ rule }) => grant?.may('read', rule) ?? true);
  const textOf = ({ rule, key, paused }: Ban): string =>
    `${rule} ${readableKey(rule, key)} ${paused ? 'paused' : 'banned'}`;
  const { page, ...place } = findPage(own, textOf, { search, offset, size: pageSize || own.length || 1 }, byRuleAndKey);
  return { bans: page, ...place };
}

export async function liftBan(
  banList: BanList,
  usage: KeysAdmin,
  { rule, key, paused }: LiftBanRequest,
  audit: Auditor,
): Promise<LiftBanResponse> {
  checkKey(key);
  // A lockout or a pause can be of the empty key.
  if (key === '' && !banList.isBanned(rule, key) && banList.pauseLeftMs(rule, key) === 0)
    throw invalid('give the key whose ban to lift');
  const keys = [key, parseIp(key)?.key];
  const isMeant = (ban: Ban): boolean =>
    paused === undefined
      ? keys.includes(ban.key) || readableKey(ban.rule, ban.key) === key
      : ban.key === key && Boolean(ban.paused) === paused;
  const lifted = bansInForce(banList)
    .filter((ban) => (rule === '' || ban.rule === rule) && isMeant(ban))
    .sort(byRuleAndKey);
  // First, or the spent limit would refuse the key and earn it a new ban. The end of a pause gives nothing back.
  const restored = await Promise.all(lifted.map((ban) => ban.paused || usage.restore(ban.rule, ban.key)));
  const stored = await Promise.all(
    lifted.map((ban) => (ban.paused ? banList.pauses : banList).lift(ban.rule, ban.key)),
  );
  for (const { rule, key, leftMs, paused } of lifted)
    audit(paused ? 'lift pause' : 'lift ban', { rule, key, before: { leftMs }, after: { leftMs: 0 } });
  return { lifted, stored: [...restored, ...stored].every(Boolean) };
}
