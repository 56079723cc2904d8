// The `weir rules` commands that talk to a running cluster.
import { buffer as readStream } from 'node:stream/consumers';
import type { MethodDefinition } from '@grpc/grpc-js';
import type { Command } from 'commander';
import { Document, Scalar, visit } from 'yaml';
import { invalid } from '../../core/input.js';
import type { OverrideSpec } from '../../core/rules/plans.js';
import {
  AdminServiceService as Admin,
  type EditResult,
  type ListRuleVersionsResponse,
  type RuleChange,
} from '../../proto/gen/weir/v1/admin.js';
import { readBytes } from '../config/file.js';
import { type Change, idOf, inDetail, MOST_LISTED, type Section } from '../config/layer.js';
import { MAX_FILE_BYTES } from '../config/parse.js';
import { type AdminFlags, adminCommand, EXIT } from './admin.js';
import { ask, askInTurn } from './ask.js';
import { countFlag } from './flags.js';
import { print } from './output.js';
import { table } from './table.js';

interface Flags extends AdminFlags {
  ifVersion?: number;
}

type Answer = { result?: EditResult | undefined };

/** `get` writes this line and `apply` reads it, so that a round trip cannot undo a change made in between. */
const VERSION_LINE = /^\ufeff?# weir-version: (\d+)\s*$/m;

/** A message holds 4 MiB, and a character takes up to three bytes. */
const PIECE_LENGTH = 1024 * 1024;
/** Reading and comparing 100,000 overrides takes many seconds. */
const FILE_TIMEOUT_MS = 120_000;

/** An override's fields. The node checks their values, as it does a file's. */
const FIELDS = {
  plan: '--plan <name>',
  anchor: '--anchor <date>',
  limit: '--limit <tokens>',
  per: '--per <duration>',
  resets: '--resets <daily|weekly|monthly|yearly>',
  timeZone: '--time-zone <name>',
  notifyAt: '--notify-at <percentages>',
  callerLimit: '--caller-limit [yes]',
  burst: '--burst <tokens>',
  algorithm: '--algorithm <name>',
  mode: '--mode <leased|exact|optimistic>',
  onFailure: '--on-failure <local|allow|deny>',
  warmUp: '--warm-up <duration>',
  lockout: '--lockout <duration>',
  priorities: '--priorities <name:share,...>',
  shadow: '--shadow [yes]',
  concurrency: '--concurrency <permits>',
  expiresAfter: '--expires-after <duration>',
} as const satisfies Record<keyof OverrideSpec, string>;

function yamlOf(rules: object): string {
  const document = new Document(rules);
  // Only in double quotes does the escape of a control character read back as that character.
  visit(document, {
    Scalar: (_, node) => {
      if (/[^ -~]|^<<$/.test(`${node.value}`)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ doubleQuotedAsJSON: true, lineWidth: 0 }).trimEnd();
}

function detailsOf(changes: readonly RuleChange[]): Change[] {
  const read = (json: string): unknown => (json === '' ? undefined : JSON.parse(json));
  return changes.flatMap(({ section, name, before, after }) =>
    inDetail({ id: idOf(section as Section, name), before: read(before), after: read(after) }),
  );
}

function printChanges(flags: Flags, { version, changes }: EditResult, last: string): void {
  const details = detailsOf(changes);
  const line = (sign: string, id: string, value: unknown): string[] =>
    value === undefined ? [] : [`${sign} ${id}: ${JSON.stringify(value)}`];
  const lines = details.flatMap(({ id, before, after }) => [...line('-', id, before), ...line('+', id, after)]);
  const data = details.map(({ id, before = null, after = null }) => ({ path: id, before, after }));
  const overridesChanged = changes.reduce((sum, change) => sum + change.overridesChanged, 0);
  const cut = changes.some((change) => change.overridesChanged > MOST_LISTED);
  if (cut) lines.push(`... ${overridesChanged} overrides in all`);
  print(flags, { version, changes: data, ...(cut && { overridesChanged }) }, () => [...lines, last].join('\n'));
}

function printResult(flags: Flags, { result }: Answer): void {
  const { version, changes } = result!;
  printChanges(
    flags,
    result!,
    `${changes.length > 0 ? 'Version' : 'Nothing changed; version'} ${version} is in force.`,
  );
}

interface FileRequest {
  readonly text: string;
  readonly fileName: string;
}

async function requestOf(file: string): Promise<FileRequest> {
  const bytes = await (file === '-' ? readStream(process.stdin) : readBytes(file, MAX_FILE_BYTES));
  // Spreadsheets and PowerShell save UTF-16, with a mark at the start that says so.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  return { text: new TextDecoder(encoding).decode(bytes), fileName: file === '-' ? 'stdin' : file };
}

/** As `ask`. A text that is too long for one message goes ahead in pieces. */
function askWithFile<Request extends FileRequest & { upload: string }, Response>(
  flags: Flags,
  method: MethodDefinition<Request, Response>,
  request: NoInfer<Omit<Request, 'upload'>>,
): Promise<Response> {
  return askInTurn(flags, FILE_TIMEOUT_MS, async (call) => {
    let [text, upload] = [request.text as string, ''];
    while (Buffer.byteLength(text) > 3 * PIECE_LENGTH) {
      // Not between the halves of a character.
      const end = PIECE_LENGTH - Number(text.codePointAt(PIECE_LENGTH - 1)! > 0xffff);
      ({ upload } = await call(Admin.uploadText, { upload, text: text.slice(0, end) }));
      text = text.slice(end);
    }
    return call(method, { ...request, text, upload } as Request);
  });
}

async function get(wanted: number | undefined, flags: Flags): Promise<void> {
  const answer = await ask(flags, Admin.getRules, { version: wanted ?? 0 });
  const { version } = answer;
  const rules = JSON.parse(answer.rules);
  const edited = answer.edited.map(({ section, name }) => idOf(section as Section, name));
  const notes = [`# weir-version: ${version}`, ...edited.map((id) => `# edited: ${id}`)];
  print(flags, { version, edited, rules }, () => [...notes, yamlOf(rules)].join('\n'));
}

async function diff(file: string, flags: Flags): Promise<void> {
  const request = await requestOf(file);
  const answer = await askWithFile(flags, Admin.diffRules, request);
  const differs = answer.changes.length > 0;
  printChanges(flags, answer, `${differs ? 'Compared with' : 'The same as'} version ${answer.version}.`);
  if (differs) process.exitCode = EXIT.no;
}

async function apply(file: string, flags: Flags): Promise<void> {
  const request = await requestOf(file);
  const noted = VERSION_LINE.exec(request.text)?.[1];
  const ifVersion = flags.ifVersion ?? (noted === undefined ? undefined : Number(noted));
  printResult(flags, await askWithFile(flags, Admin.applyRules, { ...request, ifVersion }));
}

function versions(flags: Flags): Promise<ListRuleVersionsResponse> {
  return ask(flags, Admin.listRuleVersions, {});
}

async function rollBack(version: number | undefined, flags: Flags): Promise<void> {
  // With the version pinned, a second try at another node cannot go back twice.
  const request = { version: version ?? 0, ifVersion: flags.ifVersion ?? (await versions(flags)).versions[0]!.version };
  printResult(flags, await askInTurn(flags, FILE_TIMEOUT_MS, (call) => call(Admin.rollBackRules, request)));
}

async function history(flags: Flags): Promise<void> {
  const kept = (await versions(flags)).versions.map((each) => ({ ...each, at: new Date(each.at).toISOString() }));
  const rows = kept.map(({ version, at, source, who, what }) => [
    `${version}`,
    `${at.slice(0, 19)}Z`,
    source,
    who,
    what,
  ]);
  print(flags, kept, () => table([['VERSION', 'WHEN', 'SOURCE', 'WHO', 'WHAT'], ...rows]));
}

async function override(rule: string, key: string, flags: Flags & { remove?: boolean }): Promise<void> {
  const given = Object.entries(flags).filter(([name]) => name in FIELDS);
  if (given.length > 0 === Boolean(flags.remove))
    throw invalid('give either fields, such as --limit 1000, or --remove');
  const text = flags.remove ? '' : JSON.stringify(Object.fromEntries(given));
  const request = { rule, key, text, ifVersion: flags.ifVersion };
  printResult(flags, await ask(flags, Admin.setOverride, request));
}

async function importOverrides(rule: string, file: string, flags: Flags & { replace?: boolean }): Promise<void> {
  const { replace = false, ifVersion } = flags;
  const request = { ...(await requestOf(file)), rule, replace, ifVersion };
  printResult(flags, await askWithFile(flags, Admin.importOverrides, request));
}

export function addEditCommands(rules: Command): void {
  const editing = (usage: string): Command =>
    adminCommand(rules, usage).option('--if-version <version>', 'only if this version is still in force', countFlag);
  adminCommand(rules, 'get')
    .argument('[version]', 'an earlier version', countFlag)
    .description('print the rules in force')
    .action(get);
  adminCommand(rules, 'diff <file>').description('show what applying a file would change').action(diff);
  editing('apply <file>').description('put the rules of a file in force, as edits; - is standard input').action(apply);
  editing('rollback')
    .argument('[version]', 'by default the one before that in force', countFlag)
    .description('put an earlier version in force again')
    .action(rollBack);
  adminCommand(rules, 'history').description('show who changed the rules, when and how').action(history);
  editing('import <rule> <file>')
    .description('set many overrides from a CSV file with headings such as key,plan; - is standard input')
    .option('--replace', 'remove the overrides of keys that the file lacks')
    .action(importOverrides);
  const command = editing('override <rule> <key>')
    .description("set or remove one key's override")
    .option('--remove', 'remove it')
    .action(override)
    .optionsGroup('Fields (those left out come from the rule):');
  for (const flag of Object.values(FIELDS)) command.option(flag);
}
