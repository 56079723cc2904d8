import { checkKey, invalid } from '../../core/input.js';
import type { LiftBanRequest, LiftBanResponse } from '../../proto/gen/weir/v1/admin.js';
import type { Grant } from '../access/grant.js';
import type { BanList } from '../bans/ban-list.js';
import { bansInForce } from './bans.js';

/** Lifts a key's bans under every rule that a limited token may edit. */
export async function liftOwnBans(
  grant: Grant,
  banList: BanList,
  { key, paused }: LiftBanRequest,
  lift: (request: LiftBanRequest) => Promise<LiftBanResponse>,
): Promise<LiftBanResponse> {
  checkKey(key);
  if (key === '') throw invalid('give the key whose ban to lift');
  const rules = [...new Set(bansInForce(banList).map(({ rule }) => rule))]
    .sort()
    .filter((rule) => grant.may('edit', rule));
  const answers = await Promise.all(rules.map((rule) => lift({ rule, key, paused })));
  return { lifted: answers.flatMap(({ lifted }) => lifted), stored: answers.every(({ stored }) => stored) };
}
