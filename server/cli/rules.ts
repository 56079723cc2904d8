import { Command } from 'commander';
import prettyMs from 'pretty-ms';
import { quote } from '../../core/error.js';
import { LEASE_LIFETIME_MS, tokensIn, worthLeasing } from '../../core/leasing/terms.js';
import { isBucket, type Limit, mostPerPeriod } from '../../core/limit.js';
import { Rules } from '../../core/rules.js';
import { rulesJsonSchema } from '../../core/schema/document.js';
import { readRulesFile } from '../rules/file.js';

function describe(name: string, limit: Limit): string {
  const per = prettyMs(limit.perMs);
  const most = mostPerPeriod(limit);
  const traits = [
    `${limit.limit} per ${per}`,
    limit.algorithm,
    isBucket(limit.algorithm) && `burst ${limit.capacity}`,
    limit.warmUpMs > 0 && `warm-up ${prettyMs(limit.warmUpMs)}`,
    limit.shadow && 'shadow',
  ];
  const leased = worthLeasing(limit, 1, 1)
    ? ` (${most + Math.ceil(tokensIn(limit, LEASE_LIFETIME_MS))} on a leased key)`
    : '';
  const bound = limit.shadow ? `refuses nothing; would admit at most ${most}` : `admits at most ${most}`;
  return `${name}: ${traits.filter(Boolean).join(', ')}; ${bound} in any ${per}${leased}`;
}

async function check(file: string): Promise<void> {
  const { limits } = new Rules(await readRulesFile(file));
  const lines = [...limits].flatMap(([name, rule]) => [
    describe(name, rule.base),
    ...[...rule.overrides].map(([key, limit]) => describe(`  key ${quote(key)}`, limit)),
  ]);
  console.log([...lines, `OK: ${limits.size} ${limits.size === 1 ? 'rule' : 'rules'}`].join('\n'));
}

export function rulesCommand(): Command {
  const rules = new Command('rules').description('work with rules');
  rules
    .command('check <file>')
    .description('check a rules file, and print the most that each rule admits')
    .action(check);
  rules
    .command('schema')
    .description('print the JSON Schema of the rules file')
    .action(() => console.log(JSON.stringify(rulesJsonSchema(), null, 2)));
  return rules;
}
