import { checkKey, invalid } from '../../core/input.js';
import type { LiftBanRequest, LiftBanResponse } from '../../proto/gen/weir/v1/admin.js';
import type { Grant } from '../access/grant.js';
import type { BanList } from '../bans/ban-list.js';
import { listBans } from './bans.js';

/** Lifts a key's bans under every rule that a limited token may edit. */
export async function liftOwnBans(
  grant: Grant,
  banList: BanList,
  { key }: LiftBanRequest,
  lift: (request: LiftBanRequest) => Promise<LiftBanResponse>,
): Promise<LiftBanResponse> {
  checkKey(key);
  if (key === '') throw invalid('give the key whose ban to lift');
  const rules = [...new Set(listBans(banList).bans.map(({ rule }) => rule))].filter((rule) => grant.may('edit', rule));
  const answers = await Promise.all(rules.map((rule) => lift({ rule, key })));
  return { lifted: answers.flatMap(({ lifted }) => lifted), stored: answers.every(({ stored }) => stored) };
}
