import { Command } from 'commander';
import { AdminServiceService as Admin, type InspectKeyResponse, type KeyLine } from '../../proto/gen/weir/v1/admin.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { counted, inline, print, shown, shownKey, span, warn } from './output.js';
import { table } from './table.js';

function sharesTable({ shares, tenants }: KeyLine): string {
  const rows = shares.map(({ tenant, priority, plan, demand, share, held, waiters, queued }) => [
    shown(tenant) + (plan && ` (plan ${shown(plan)})`),
    inline(priority) || '-',
    demand === undefined ? 'more' : `${Math.round(demand)}/s`,
    share === undefined ? `${held} held` : `${Math.round(share)}/s`,
    `${waiters}`,
    `${Math.round(queued)}`,
  ]);
  const rest = tenants > shares.length ? `\n... ${tenants} tenants in all` : '';
  return table([['TENANT', 'PRIORITY', 'DEMAND', 'SHARE', 'WAITING', 'FOR TOKENS'], ...rows]) + rest;
}

function describe(answer: InspectKeyResponse): string {
  const { algorithm, limit, perMs, period, plan, capacity, used, remaining, resetMs, bannedMs, leases, line } = answer;
  const rate = algorithm === 'concurrency' ? 'at once' : `per ${period || span(perMs)}, ${algorithm}`;
  const origin = [answer.overridden && 'override', plan && `plan ${plan}`, answer.varies && 'a call may bring another']
    .filter(Boolean)
    .join(', ');
  const facts = table([
    ['Rule', answer.rule],
    ['Key', shownKey(answer.rule, answer.key)],
    ['Limit', `${limit} ${rate}${origin && ` (${origin})`}`],
    ...(used === undefined ? [] : [['Used', `${used}`]]),
    ['Remaining', `${remaining} of ${capacity}${answer.degraded ? ' (from memory: Redis is down)' : ''}`],
    ['Full in', resetMs > 0 ? span(resetMs) : 'now'],
    ...(bannedMs > 0 ? [['Banned for', span(bannedMs)]] : []),
    ...(answer.pausedMs > 0 ? [['Paused for', span(answer.pausedMs)]] : []),
    ...(line
      ? [['Waiting', `${counted(line.waiters, 'call')}, for ${counted(Math.round(line.queued), 'token')}`]]
      : []),
    ['Owner', answer.owner],
    ['Leases', answer.ownerSilent ? 'unknown: the owner is silent' : `${leases.length}`],
  ]);
  const rows = leases.map(({ client, held, demand, ageMs }) => [
    shown(client),
    `${Math.round(held)}`,
    `${Math.round(demand)}/s`,
    `${span(ageMs)} ago`,
  ]);
  const leased = rows.length > 0 && table([['CLIENT', 'HELD', 'DEMAND', 'RENEWED'], ...rows]);
  return [facts, leased, line?.tenants && sharesTable(line)].filter(Boolean).join('\n\n');
}

async function inspect(rule: string, key: string, flags: AdminFlags): Promise<void> {
  const answer = await ask(flags, Admin.inspectKey, { rule, key });
  print(flags, answer, () => describe(answer));
}

async function reset(rule: string, key: string, flags: AdminFlags): Promise<void> {
  const answer = await ask(flags, Admin.resetKey, { rule, key });
  print(flags, { rule, key, ...answer }, () => `Reset ${shown(key)} under ${rule}, which had used ${answer.used}.`);
  if (!answer.stored) warn('Redis is down and still has the usage. Reset the key again when Redis is back.');
  if (answer.silent.length > 0) warn(`No answer from ${answer.silent.join(', ')}, which may still count the usage.`);
  if (!answer.stored || answer.silent.length > 0) process.exitCode = EXIT.later;
}

export function keysCommand(): Command {
  const keys = new Command('keys').description('inspect and reset single keys');
  adminCommand(keys, 'inspect <rule> <key>')
    .description("show a key's level, its leases by client, and who shares it")
    .action(inspect);
  adminCommand(keys, 'reset <rule> <key>')
    .description('give a key its full allowance back, and end its lockout or pause')
    .action(reset);
  return keys.addHelpText(
    'afterAll',
    help({}, ['weir keys inspect api acme', 'weir keys reset login alice', "weir keys inspect site '' --json"]),
  );
}
