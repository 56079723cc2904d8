import { Command } from 'commander';
import { invalid } from '../../core/input.js';
import { type Rule, Rules } from '../../core/rules/rules.js';
import { rulesJsonSchema } from '../../core/rules/schema/document.js';
import { Domains } from '../config/envoy/domains.js';
import { readEnvoyFolder } from '../config/envoy/folder.js';
import type { EnvoyOptions } from '../config/envoy/options.js';
import { OwnLimits } from '../config/envoy/own-limits.js';
import { readRulesAt } from '../config/folder.js';
import { help } from './admin.js';
import { describeRules } from './describe.js';
import { addEditCommands } from './edits.js';
import { setting, switchFlag } from './flags.js';
import { printable } from './output.js';

async function envoyRules({ envoyConfig, envoyMerge = false, envoyCalendarMonth }: EnvoyOptions): Promise<Rule[]> {
  if (!envoyConfig) return [];
  const { rules } = new Domains(await readEnvoyFolder(envoyConfig, envoyMerge, envoyCalendarMonth));
  return rules.filter((rule) => !(rule instanceof OwnLimits));
}

async function check(file: string | undefined, options: EnvoyOptions): Promise<void> {
  if (file === undefined && !options.envoyConfig) throw invalid('give a rules file, or --envoy-config DIR');
  const written = file === undefined ? {} : await readRulesAt(file);
  console.log(printable(describeRules(new Rules(written, await envoyRules(options)))));
}

export function rulesCommand(): Command {
  const rules = new Command('rules').description('check a rules file; read and edit the rules of a running cluster');
  rules
    .command('check [file]')
    .description(
      'check a rules file or folder, and print what each rule admits, when breakers open and when clients shed',
    )
    .addOption(setting('--envoy-config <dir>', 'check a config folder of envoyproxy/ratelimit'))
    .addOption(setting('--envoy-calendar-month [yes]', 'let a month follow the calendar, in UTC').argParser(switchFlag))
    .addOption(setting('--envoy-merge [yes]', 'let several files add descriptors to one domain').argParser(switchFlag))
    .action(check);
  rules
    .command('schema')
    .description('print the JSON Schema of the rules file')
    .action(() => console.log(JSON.stringify(rulesJsonSchema(), null, 2)));
  addEditCommands(rules);
  return rules.addHelpText(
    'afterAll',
    help({ conflict: 'a conflict with another edit', no: 'diff found changes' }, [
      'weir rules check weir.yaml',
      'weir rules override api acme --limit 1000 --burst 2000',
      'weir rules import api tenants.csv',
      'weir rules get > now.yaml && $EDITOR now.yaml && weir rules apply now.yaml',
      'weir rules history',
      'weir rules rollback',
    ]),
  );
}
