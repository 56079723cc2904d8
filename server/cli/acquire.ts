import { Command } from 'commander';
import type { CallTerms } from '../../core/limits/call-terms.js';
import {
  AcquireRequest,
  type AcquireResponse,
  LimiterServiceService as Limiter,
} from '../../proto/gen/weir/v1/limiter.js';
import { type AdminFlags, adminCommand, EXIT, help } from './admin.js';
import { ask } from './ask.js';
import { countFlag } from './flags.js';
import { print, span } from './output.js';

interface Flags extends AdminFlags, CallTerms {
  cost?: number;
  peek?: boolean;
}

function describe({ allowed, reason, remaining, retryAfterMs, degraded, crossed }: AcquireResponse): string {
  const retry = retryAfterMs === undefined ? 'it can never pass' : `retry in ${span(retryAfterMs)}`;
  const verdict = (allowed ? 'allowed' : 'refused') + (reason === 'allowed' ? '' : ` (${reason})`);
  const notes = [remaining !== undefined && `${remaining} remaining`, !allowed && retry, degraded && 'degraded'];
  return [verdict, ...notes.filter(Boolean), ...crossed.map((mark) => `crossed ${mark}`)].join(', ');
}

async function acquire(rule: string, key: string, flags: Flags): Promise<void> {
  const { cost, plan, limit, anchor } = flags;
  const request = AcquireRequest.fromPartial({
    checks: [{ rule, key, cost, plan, limit, anchor }],
    peek: flags.peek === true,
  });
  const answer = await ask(flags, Limiter.acquire, request);
  const { checks, probe, ...decision } = answer;
  print(flags, { ...decision, retryAfterMs: decision.retryAfterMs ?? null }, () => describe(answer));
  if (!answer.allowed) process.exitCode = EXIT.no;
}

export function acquireCommand(): Command {
  return adminCommand(new Command('weir'), 'acquire <rule> [key]')
    .description('ask for tokens, as a service would')
    .option('--cost <tokens>', 'how many (default: 1)', countFlag)
    .option('--plan <name>', "one of the rule's plans")
    .option('--limit <tokens>', 'its own limit, if the rule has callerLimit', countFlag)
    .option('--anchor <date>', 'a date whose day its periods start on, such as 2026-03-31')
    .option('--peek', 'answer without charging')
    .addHelpText(
      'after',
      help({ no: 'refused' }, ['weir acquire api alice --cost 5', 'weir acquire backups && ./backup.sh']),
    )
    .action((rule, key, flags) => acquire(rule, key ?? '', flags));
}
