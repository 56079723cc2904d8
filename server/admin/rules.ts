import type { Logger } from 'pino';
import { quote, unknownRule } from '../../core/error.js';
import { checkCount, checkKey, invalid, isMapping } from '../../core/input.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import type {
  ApplyRulesRequest,
  CompareRuleVersionsRequest,
  CompareRuleVersionsResponse,
  DiffRulesRequest,
  DiffRulesResponse,
  EditResult,
  EditRuleRequest,
  GetRulesRequest,
  GetRulesResponse,
  ImportOverridesRequest,
  ListRuleVersionsResponse,
  RollBackRulesRequest,
  RuleChange,
  SetOverrideRequest,
} from '../../proto/gen/weir/v1/admin.js';
import type { ClusterView } from '../cluster/view.js';
import { readPart, readRules, runJob } from '../config/jobs.js';
import { type Change, idOf, inDetail, partsOf, rulesById, SECTIONS, withRules } from '../config/layer.js';
import { checkOverrides } from '../config/override-edits.js';
import { OVERRIDES, type Patch, type RuleTables } from '../config/tables.js';
import type { Edit, Editor, OverridesEdit } from '../rules/editor.js';
import { type AdminCaller, audit, describeCaller } from '../support/audit.js';

type Answer = Promise<{ result: EditResult }>;

const MAX_NAME_LENGTH = 200;

function nameOf({ fileName }: { fileName: string }, otherwise: string): string {
  return fileName.slice(-MAX_NAME_LENGTH) || otherwise;
}

function read(request: DiffRulesRequest): Promise<RulesDocument> {
  return readRules(request.text, nameOf(request, 'rules'));
}

function sidesOf({ before, after }: Change): { before: string; after: string } {
  return { before: JSON.stringify(before) ?? '', after: JSON.stringify(after) ?? '' };
}

function wireChanges({ changes, patch }: { changes: readonly Change[]; patch: Patch }): RuleChange[] {
  const tables = new Map(patch);
  return changes.map((change) => {
    const { section, name } = partsOf(change.id);
    const overridesChanged = (section === 'limits' && tables.get(OVERRIDES + name)?.length) || 0;
    return { section, name, ...sidesOf(change), overridesChanged };
  });
}

const whole = (rules: RulesDocument): RulesDocument => rules;

/** The calls that read and edit rules. */
export class RulesAdmin {
  constructor(
    private readonly view: ClusterView,
    private readonly editor: Editor,
    private readonly log: Logger,
  ) {}

  get({ version: wanted, mostOverrides: most }: GetRulesRequest): GetRulesResponse {
    const version = wanted || this.view.rulesVersion.version;
    const tables = this.find(version);
    const leftOut = Object.keys(tables.main('rules').limits ?? {})
      .map((rule) => ({ rule, count: tables.rows(OVERRIDES + rule).size }))
      .filter(({ count }) => most !== undefined && count > most);
    const rules = leftOut.length > 0 ? JSON.stringify(tables.document(most)) : tables.documentText();
    return { version, rules, edited: Object.keys(tables.main('edits')).map(partsOf), leftOut };
  }

  async diff(request: DiffRulesRequest): Promise<DiffRulesResponse> {
    const wanted = await read(request);
    const { version } = this.view.rulesVersion;
    return { version, changes: wireChanges(await this.editor.draft(wanted)) };
  }

  async compare({ from, to }: CompareRuleVersionsRequest): Promise<CompareRuleVersionsResponse> {
    const draft = await runJob('draftEdit', { stored: this.find(from).toJSON(), wanted: this.find(to).document() });
    const rules = wireChanges(draft).map(({ section, name, overridesChanged }, i) => {
      const fields = inDetail(draft.changes[i]!).map((field) => ({ path: field.id, ...sidesOf(field) }));
      return { section, name, fields, overridesChanged };
    });
    return { rules };
  }

  history(): ListRuleVersionsResponse {
    const records = this.editor.history.versions();
    return { versions: records.map(({ version, at, source, who, what }) => ({ version, at, source, who, what })) };
  }

  async apply(request: ApplyRulesRequest, caller: AdminCaller): Answer {
    const wanted = await read(request);
    const { ifVersion } = request;
    return this.make('apply rules', caller, { ifVersion, blind: true, subject: whole, apply: () => wanted });
  }

  async edit({ section: given, name, text, ifVersion, keepOverrides }: EditRuleRequest, caller: AdminCaller): Answer {
    const section = SECTIONS.find((each) => each === given);
    if (section === undefined) throw invalid(`section must be one of ${SECTIONS.join(', ')}, not ${quote(given)}`);
    const id = idOf(section, name.slice(0, MAX_NAME_LENGTH));
    const spec = await readPart(text, id);
    const subject = (rules: RulesDocument): unknown => rulesById(rules).get(id);
    const apply = (rules: RulesDocument): object => {
      if (spec === undefined && subject(rules) === undefined) throw unknownRule(id);
      const kept = keepOverrides && section === 'limits' ? rules.limits?.[name]?.overrides : undefined;
      if (!kept || !isMapping(spec)) return withRules(rules, [[id, spec]]);
      return withRules(rules, [[id, { ...spec, overrides: { ...kept, ...(spec.overrides as object) } }]]);
    };
    return this.make('edit rule', caller, { ifVersion, blind: true, subject, apply });
  }

  async override({ rule, key, text, ifVersion }: SetOverrideRequest, caller: AdminCaller): Answer {
    checkKey(key);
    const spec = await readPart(text, 'the override');
    const check: OverridesEdit['check'] = (context) => checkOverrides(context, rule, [[key, spec]]);
    return this.make('set override', caller, { ifVersion, rule, key, check });
  }

  importOverrides(request: ImportOverridesRequest, caller: AdminCaller): Answer {
    const { rule, text, replace, ifVersion } = request;
    const name = nameOf(request, 'overrides');
    const check: OverridesEdit['check'] = (context) => runJob('csv', { text, name, context, rule });
    return this.make('import overrides', caller, { ifVersion, rule, replace, check });
  }

  async rollBack({ version, ifVersion }: RollBackRulesRequest, caller: AdminCaller): Answer {
    const target = version || (ifVersion ?? this.view.rulesVersion.version) - 1;
    const apply = (): object => this.find(target).document();
    return this.make('roll back rules', caller, {
      ifVersion,
      note: `back to version ${target}`,
      subject: whole,
      apply,
    });
  }

  private find(version: number): RuleTables {
    const found = this.editor.history.tablesOf(version);
    if (found) return found;
    const kept = this.editor.history.versions();
    throw invalid(`the history has no version ${version}; it goes from ${kept.at(-1)!.version} to ${kept[0]!.version}`);
  }

  private async make(
    action: string,
    caller: AdminCaller,
    edit: Omit<Edit, 'who'> | Omit<OverridesEdit, 'who'>,
  ): Answer {
    if (edit.ifVersion !== undefined) checkCount(edit.ifVersion, 'the version');
    const signed = { ...edit, who: describeCaller(caller) };
    const edited = await ('check' in signed ? this.editor.editOverrides(signed) : this.editor.edit(signed));
    const { version } = edited;
    const changes = wireChanges(edited);
    const overrides = changes.reduce((sum, change) => sum + change.overridesChanged, 0);
    const detail = { version, changes: edited.changes.flatMap(inDetail), overridesChanged: overrides || undefined };
    if (changes.length > 0) audit(this.log, caller, action, detail);
    return { result: { version, changes } };
  }
}
