import type { Logger } from 'pino';
import { quote, unknownRule } from '../../core/error.js';
import { checkCount, checkKey, invalid } from '../../core/input.js';
import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';
import type {
  ApplyRulesRequest,
  DiffRulesRequest,
  DiffRulesResponse,
  EditResult,
  EditRuleRequest,
  GetRulesRequest,
  GetRulesResponse,
  ListRuleVersionsResponse,
  RollBackRulesRequest,
  RuleChange,
  SetOverrideRequest,
} from '../../proto/gen/weir/v1/admin.js';
import type { RulesRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { readPart, readRules } from '../config/jobs.js';
import {
  type Change,
  changesBetween,
  idOf,
  inDetail,
  partsOf,
  rulesById,
  SECTIONS,
  withRules,
} from '../config/layer.js';
import type { Edit, Editor } from '../rules/editor.js';
import { type AdminCaller, audit, describeCaller } from '../support/audit.js';

type Answer = Promise<{ result: EditResult }>;

const MAX_NAME_LENGTH = 200;

function wireChange({ id, before, after }: Change): RuleChange {
  return { ...partsOf(id), before: JSON.stringify(before) ?? '', after: JSON.stringify(after) ?? '' };
}

function read({ text, fileName }: DiffRulesRequest): Promise<RulesDocument> {
  return readRules(text, fileName.slice(-MAX_NAME_LENGTH) || 'rules');
}

function limitOf(rules: RulesDocument, name: string): RuleSpec {
  if (!Object.hasOwn(rules.limits ?? {}, name)) throw unknownRule(name);
  return rules.limits![name]!;
}

const whole = (rules: RulesDocument): RulesDocument => rules;

/** The calls that read and edit rules. */
export class RulesAdmin {
  constructor(
    private readonly view: ClusterView,
    private readonly editor: Editor,
    private readonly log: Logger,
  ) {}

  get(request: GetRulesRequest): GetRulesResponse {
    const { version, rules, edits } = request.version ? this.find(request.version) : this.view.rulesRecord;
    return { version, rules: JSON.stringify(rules), edited: Object.keys(edits).map(partsOf) };
  }

  async diff(request: DiffRulesRequest): Promise<DiffRulesResponse> {
    const wanted = await read(request);
    const { version, rules } = this.view.rulesRecord;
    return { version, changes: changesBetween(rules, wanted).map(wireChange) };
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

  async edit({ section: given, name, text, ifVersion }: EditRuleRequest, caller: AdminCaller): Answer {
    const section = SECTIONS.find((each) => each === given);
    if (section === undefined) throw invalid(`section must be one of ${SECTIONS.join(', ')}, not ${quote(given)}`);
    const id = idOf(section, name.slice(0, MAX_NAME_LENGTH));
    const spec = await readPart(text, id);
    const subject = (rules: RulesDocument): unknown => rulesById(rules).get(id);
    const apply = (rules: RulesDocument): object => {
      if (spec === undefined && subject(rules) === undefined) throw unknownRule(id);
      return withRules(rules, [[id, spec]]);
    };
    return this.make('edit rule', caller, { ifVersion, blind: true, subject, apply });
  }

  async override({ rule, key, text, ifVersion }: SetOverrideRequest, caller: AdminCaller): Answer {
    checkKey(key);
    const spec = await readPart(text, 'the override');
    const overridesOf = (rules: RulesDocument): Map<string, unknown> =>
      new Map(Object.entries(limitOf(rules, rule).overrides ?? {}));
    const apply = (rules: RulesDocument): object => {
      const all = overridesOf(rules);
      if (spec !== undefined) all.set(key, spec);
      else if (!all.delete(key)) return rules;
      const overrides = all.size > 0 ? Object.fromEntries(all) : undefined;
      return withRules(rules, [[idOf('limits', rule), { ...limitOf(rules, rule), overrides }]]);
    };
    return this.make('set override', caller, { ifVersion, subject: (rules) => overridesOf(rules).get(key), apply });
  }

  async rollBack({ version, ifVersion }: RollBackRulesRequest, caller: AdminCaller): Answer {
    const target = version || (ifVersion ?? this.view.rulesRecord.version) - 1;
    const apply = (): object => this.find(target).rules;
    return this.make('roll back rules', caller, {
      ifVersion,
      note: `back to version ${target}`,
      subject: whole,
      apply,
    });
  }

  private find(version: number): RulesRecord {
    const kept = this.editor.history.versions();
    const found = kept.find((record) => record.version === version);
    if (found) return found;
    throw invalid(`the history has no version ${version}; it goes from ${kept.at(-1)!.version} to ${kept[0]!.version}`);
  }

  private async make(action: string, caller: AdminCaller, edit: Omit<Edit, 'who'>): Answer {
    if (edit.ifVersion !== undefined) checkCount(edit.ifVersion, 'the version');
    const { version, changes } = await this.editor.edit({ ...edit, who: describeCaller(caller) });
    if (changes.length > 0) audit(this.log, caller, action, { version, changes: changes.flatMap(inDetail) });
    return { result: { version, changes: changes.map(wireChange) } };
  }
}
