import { checkKey, invalid } from '../../core/input.js';
import { parseIp } from '../../core/policies/address.js';
import type { LiftBanRequest, LiftBanResponse, ListBansResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BanList } from '../bans/ban-list.js';
import type { Auditor } from '../support/audit.js';
import type { KeysAdmin } from './keys.js';

export function listBans(banList: BanList): ListBansResponse {
  return { bans: banList.inForce.sort((a, b) => a.rule.localeCompare(b.rule) || a.key.localeCompare(b.key)) };
}

export async function liftBan(
  banList: BanList,
  usage: KeysAdmin,
  { rule, key }: LiftBanRequest,
  audit: Auditor,
): Promise<LiftBanResponse> {
  checkKey(key);
  // A rule's lockout can be of the empty key.
  if (key === '' && !banList.isBanned(rule, key)) throw invalid('give the key whose ban to lift');
  const keys = [key, parseIp(key)?.key];
  const lifted = banList.inForce.filter((ban) => keys.includes(ban.key) && (rule === '' || ban.rule === rule));
  // First, or the spent limit would refuse the key and earn it a new ban.
  const restored = await Promise.all(lifted.map((ban) => usage.restore(ban.rule, ban.key)));
  const stored = await Promise.all(lifted.map((ban) => banList.lift(ban.rule, ban.key)));
  for (const ban of lifted)
    audit('lift ban', { rule: ban.rule, key: ban.key, before: { leftMs: ban.leftMs }, after: { leftMs: 0 } });
  return { lifted, stored: [...restored, ...stored].every(Boolean) };
}
