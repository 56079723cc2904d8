import { Command } from 'commander';
import prettyMs from 'pretty-ms';
import type { ListBreakersResponse, SetBreakerResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import { type AdminFlags, adminCommand, askAdmin } from './admin.js';
import { table } from './table.js';

const SETTERS = [
  ['open', 'forced-open', 'refuse every call until a reset'],
  ['close', 'forced-closed', 'let every call through, whatever fails, until a reset'],
  ['reset', 'closed', 'close it, forget its failures and let it trip again'],
] as const;

function jsonOf({ breaker, state, since, trips, cause }: BreakerState): object {
  return { ...breaker, state, since: since > 0 ? new Date(since).toISOString() : null, trips, cause: cause || null };
}

/** Keys come from callers, so none may reach the terminal as a control character. */
function shown(key: string): string {
  if (/^\w[\w.:/@-]*$/.test(key)) return key;
  return JSON.stringify(key).replace(/\p{C}/gu, (char) => `\\u{${char.codePointAt(0)!.toString(16)}}`);
}

function tableOf(states: readonly BreakerState[]): string {
  const rows = states.map(({ breaker, state, since, ageMs, trips, cause }) => [
    breaker!.name,
    breaker!.key === '' ? '-' : shown(breaker!.key),
    state,
    since > 0 ? prettyMs(ageMs, { unitCount: 2, secondsDecimalDigits: 0 }) : '-',
    `${trips}`,
    cause || '-',
  ]);
  return table([['NAME', 'KEY', 'STATE', 'FOR', 'TRIPS', 'CAUSE'], ...rows]);
}

async function list(flags: AdminFlags): Promise<void> {
  const { breakers } = await askAdmin<ListBreakersResponse>(flags, (admin, ...rest) => admin.listBreakers({}, ...rest));
  if (flags.json) console.log(JSON.stringify(breakers.map(jsonOf), null, 2));
  else console.log(breakers.length > 0 ? tableOf(breakers) : 'The rules have no breakers.');
}

async function set(state: string, name: string, key: string, flags: AdminFlags): Promise<void> {
  const { breaker, stored } = await askAdmin<SetBreakerResponse>(flags, (admin, ...rest) =>
    admin.setBreaker({ breaker: { name, key }, state }, ...rest),
  );
  console.log(flags.json ? JSON.stringify({ ...jsonOf(breaker!), stored }, null, 2) : tableOf([breaker!]));
  if (!stored) console.error('etcd does not have this yet. It is in force, and is stored when etcd is back.');
}

export function breakersCommand(): Command {
  const breakers = new Command('breakers').description('see and override the breakers of a running cluster');
  adminCommand(breakers, 'list').description('show each breaker, and each key that has a state').action(list);
  for (const [verb, state, description] of SETTERS) {
    adminCommand(breakers, `${verb} <name> [key]`)
      .description(description)
      .action((name, key, flags) => set(state, name, key ?? '', flags));
  }
  return breakers.addHelpText(
    'afterAll',
    `
With no key, a command applies to every key.
Exit codes: 0 done, 1 refused (such as an unknown name), 2 no node answers.

Examples:
  weir breakers list --address weir.internal:50051
  weir breakers open payments
  weir breakers reset hosts db-3 --json`,
  );
}
