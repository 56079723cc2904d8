import { Command } from 'commander';
import { AdminServiceService as Admin } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import { openKeysOf } from '../breakers/list.js';
import { type AdminFlags, adminCommand, help, NOT_IN_ETCD } from './admin.js';
import { ask } from './ask.js';
import { counted, print, shown, span, warn } from './output.js';
import { table } from './table.js';

const SETTERS = [
  ['open', 'forced-open', 'refuse every call until a reset'],
  ['close', 'forced-closed', 'let every call through, whatever fails, until a reset'],
  ['reset', 'closed', 'close it, forget its failures and let it trip again'],
] as const;

function jsonOf({ breaker, state, since, trips, cause }: BreakerState): object {
  return { ...breaker, state, since: since > 0 ? new Date(since).toISOString() : null, trips, cause: cause || null };
}

/** The state of a breaker's row with no key. A bare `closed` would hide its open keys. */
export function withOpenKeys(state: string, openKeys: number): string {
  if (openKeys === 0) return state;
  return `${state === 'closed' ? '' : `${state}, `}${counted(openKeys, 'key')} open`;
}

function tableOf(states: readonly BreakerState[]): string {
  const open = openKeysOf(states);
  const rows = states.map(({ breaker, state, since, ageMs, trips, cause }) => [
    breaker!.name,
    breaker!.key === '' ? '-' : shown(breaker!.key),
    breaker!.key === '' ? withOpenKeys(state, open.get(breaker!.name) ?? 0) : state,
    since > 0 ? span(ageMs) : '-',
    `${trips}`,
    cause || '-',
  ]);
  return table([['NAME', 'KEY', 'STATE', 'FOR', 'TRIPS', 'CAUSE'], ...rows]);
}

async function list(flags: AdminFlags): Promise<void> {
  const { breakers } = await ask(flags, Admin.listBreakers, {});
  print(flags, breakers.map(jsonOf), () => (breakers.length > 0 ? tableOf(breakers) : 'The rules have no breakers.'));
}

async function set(state: string, name: string, key: string, flags: AdminFlags): Promise<void> {
  const { breaker, stored } = await ask(flags, Admin.setBreaker, { breaker: { name, key }, state });
  print(
    flags,
    { ...jsonOf(breaker!), stored },
    () => tableOf([breaker!]) + (key === '' ? `\nThis covers every key of ${name}.` : ''),
  );
  if (!stored) warn(NOT_IN_ETCD);
}

export function breakersCommand(): Command {
  const breakers = new Command('breakers').description('see and override the breakers of a running cluster');
  adminCommand(breakers, 'list').description('show each breaker, and each key that has a state').action(list);
  for (const [verb, state, description] of SETTERS) {
    adminCommand(breakers, `${verb} <name> [key]`)
      .description(description)
      .action((name, key, flags) => set(state, name, key ?? '', flags));
  }
  const examples = [
    'weir breakers list --address weir.internal:50051',
    'weir breakers open payments',
    'weir breakers reset hosts db-3 --json',
  ];
  return breakers.addHelpText('afterAll', `\nWith no key, a command applies to every key.\n${help({}, examples)}`);
}
