import { checkKey, invalid } from '../../core/input.js';
import { parseIp } from '../../core/policies/address.js';
import type { LiftBanRequest, LiftBanResponse, ListBansResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BanList } from '../bans/ban-list.js';
import type { Auditor } from '../support/audit.js';
import type { KeysAdmin } from './keys.js';

export function listBans(banList: BanList): ListBansResponse {
  const bans = [...banList.inForce, ...banList.pauses.inForce];
  return { bans: bans.sort((a, b) => a.rule.localeCompare(b.rule) || a.key.localeCompare(b.key)) };
}

export async function liftBan(
  banList: BanList,
  usage: KeysAdmin,
  { rule, key }: LiftBanRequest,
  audit: Auditor,
): Promise<LiftBanResponse> {
  checkKey(key);
  // A lockout or a pause can be of the empty key.
  if (key === '' && !banList.isBanned(rule, key) && banList.pauseLeftMs(rule, key) === 0)
    throw invalid('give the key whose ban to lift');
  const keys = [key, parseIp(key)?.key];
  const lifted = listBans(banList).bans.filter((ban) => keys.includes(ban.key) && (rule === '' || ban.rule === rule));
  // First, or the spent limit would refuse the key and earn it a new ban. The end of a pause gives nothing back.
  const restored = await Promise.all(lifted.map((ban) => ban.paused || usage.restore(ban.rule, ban.key)));
  const stored = await Promise.all(
    lifted.map((ban) => (ban.paused ? banList.pauses : banList).lift(ban.rule, ban.key)),
  );
  for (const { rule, key, leftMs, paused } of lifted)
    audit(paused ? 'lift pause' : 'lift ban', { rule, key, before: { leftMs }, after: { leftMs: 0 } });
  return { lifted, stored: [...restored, ...stored].every(Boolean) };
}
