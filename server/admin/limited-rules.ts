// The calls that read and edit rules, for a limited token: each works on the token's part, and leaves the rest alone.

import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { limitsOf } from '../../core/policies/spec.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { breakerSchema } from '../../core/rules/schema/breakers.js';
import { policySchema } from '../../core/rules/schema/policies.js';
import type {
  ApplyRulesRequest,
  DiffRulesRequest,
  DiffRulesResponse,
  EditRuleRequest,
  ImportOverridesRequest,
  ListRuleVersionsResponse,
  RollBackRulesRequest,
} from '../../proto/gen/weir/v1/admin.js';
import { mayHave, partFor, rulesOfBreaker } from '../access/documents.js';
import type { Grant, Right } from '../access/grant.js';
import type { RulesVersion } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { alike } from '../config/alike.js';
import { readRules } from '../config/jobs.js';
import { changesBetween, partsOf, rulesById, withRules } from '../config/layer.js';
import type { Edit, Editor } from '../rules/editor.js';
import type { AdminCaller } from '../support/audit.js';
import type { RulesAdmin } from './rules.js';

/**
 * A breaker charges the rules that it names. A policy also sets their keys, shares and bans, so it needs `edit` on them.
 * What `before` already names may stay. A spec that is malformed is refused later, with its fault.
 */
function checkReferences(grant: Grant, id: string, spec: unknown, before: RulesDocument): void {
  const { section, name } = partsOf(id);
  if (section === 'breakers') {
    const had = rulesOfBreaker(before.breakers?.[name]);
    for (const rule of rulesOfBreaker(breakerSchema.safeParse(spec).data))
      if (!had.includes(rule) && !grant.may('edit', rule)) grant.demand('use', rule);
  } else if (section === 'policies') {
    const had = limitsOf(before.policies?.[name] ?? {});
    for (const limit of limitsOf(policySchema.safeParse(spec).data ?? {}))
      if (!had.some((each) => alike(each, limit))) grant.demand('edit', limit.rule);
  }
}

/** The same edit, of the token's part alone. */
function confined(grant: Grant, edit: Edit): Edit {
  const own = (rules: RulesDocument): RulesDocument => partFor(grant, 'edit', rules);
  return {
    ...edit,
    subject: (rules) => edit.subject(own(rules)),
    apply: (rules) => {
      const changes = changesBetween(own(rules), own(edit.apply(rules)));
      for (const { id, after } of changes) checkReferences(grant, id, after, rules);
      return withRules(
        rules,
        changes.map(({ id, after }) => [id, after]),
      );
    },
  };
}

/** A conflict tells of the last change, and a fault may lie in a rule that depends on the edited one. */
function withoutOthers(grant: Grant, error: unknown): unknown {
  if (!(error instanceof WeirError)) return error;
  if (error.code === 'conflict') return new WeirError('conflict', error.message.replace(/ \(.*/s, ''));
  if (error.code !== 'invalid-rules') return error;
  const lines = error.message.split('\n').map((line) => {
    const [, quoted, bare] = /^(?:limits|breakers|policies)\.(?:"([^"]*)"|([\w/-]+))/.exec(line) ?? [];
    const name = quoted ?? bare;
    const hidden = name !== undefined && !grant.may('read', name);
    return hidden ? `this would break a rule that the token ${grant.token} may not read; ask an admin` : line;
  });
  return new WeirError('invalid-rules', [...new Set(lines)].join('\n'));
}

export class LimitedRulesAdmin implements Pick<RulesAdmin, 'diff' | 'history' | 'apply' | 'edit' | 'rollBack'> {
  private readonly all: RulesAdmin;

  /** `adminWith` gives the calls of an admin, over another editor. */
  constructor(
    private readonly grant: Grant,
    private readonly view: ClusterView,
    private readonly editor: Editor,
    adminWith: (editor: Editor) => RulesAdmin,
  ) {
    const refuse = (error: unknown): Promise<never> => Promise.reject(withoutOthers(grant, error));
    const edit: Editor['edit'] = (wanted) => editor.edit(confined(grant, wanted)).catch(refuse);
    const editOverrides: Editor['editOverrides'] = (wanted) => editor.editOverrides(wanted).catch(refuse);
    this.all = adminWith(Object.assign(Object.create(editor), { edit, editOverrides }));
  }

  async diff(request: DiffRulesRequest): Promise<DiffRulesResponse> {
    // A token that only reads can still check a file before someone applies it.
    const right = this.grant.patterns.edit.length > 0 ? 'edit' : 'read';
    await this.checkFile(request, right);
    const { version, changes } = await this.all.diff(request);
    return { version, changes: changes.filter((change) => mayHave(this.grant, right, change)) };
  }

  /** The versions that changed the token's part, and the oldest. */
  history(): ListRuleVersionsResponse {
    const records = this.editor.history.versions();
    const versions = records.flatMap((record, i) => {
      const { version, at, source, who, what } = record;
      if (i === records.length - 1) return [{ version, at, source, who: '', what: 'the oldest version that is kept' }];
      const { all, own } = this.changedBy(record, 'read');
      if (own.length === 0) return [];
      // A line on a file may count the edits of other teams.
      const whole = source === 'edit' && own.length === all.length;
      return [{ version, at, source, who, what: whole ? what : `changed ${own.slice(0, 10).join(', ')}` }];
    });
    return { versions };
  }

  async apply(request: ApplyRulesRequest, caller: AdminCaller): ReturnType<RulesAdmin['apply']> {
    await this.checkFile(request, 'edit');
    return this.all.apply(request, caller);
  }

  edit(request: EditRuleRequest, caller: AdminCaller): ReturnType<RulesAdmin['edit']> {
    return this.all.edit(request, caller);
  }

  override(...given: Parameters<RulesAdmin['override']>): ReturnType<RulesAdmin['override']> {
    return this.all.override(...given);
  }

  importOverrides(request: ImportOverridesRequest, caller: AdminCaller): ReturnType<RulesAdmin['importOverrides']> {
    return this.all.importOverrides(request, caller);
  }

  /** With no version, it undoes the last change of the token's part. */
  rollBack(request: RollBackRulesRequest, caller: AdminCaller): ReturnType<RulesAdmin['rollBack']> {
    return this.all.rollBack({ ...request, version: request.version || this.beforeLastChange(request) }, caller);
  }

  private beforeLastChange({ ifVersion = Number.POSITIVE_INFINITY }: RollBackRulesRequest): number {
    const records = this.editor.history.versions().filter(({ version }) => version <= ifVersion);
    const found = records.find((_, i) => i > 0 && this.changedBy(records[i - 1]!, 'edit').own.length > 0);
    if (found === undefined) throw invalid(`the history has no change of what the token ${this.grant.token} may edit`);
    return found.version;
  }

  private changedBy(version: RulesVersion, right: Right): { all: readonly string[]; own: string[] } {
    const all = this.editor.history.changedBy(version);
    return { all, own: all.filter((id) => mayHave(this.grant, right, partsOf(id))) };
  }

  /** Beside its own, a file may repeat rules that the token can read, as they are. */
  private async checkFile({ text, fileName }: DiffRulesRequest, right: Right): Promise<void> {
    const wanted = await readRules(text, fileName.slice(-200) || 'rules');
    const inForce = rulesById(partFor(this.grant, 'read', this.view.document));
    for (const [id, spec] of rulesById(wanted)) {
      if (!mayHave(this.grant, right, partsOf(id)) && !alike(spec, inForce.get(id)))
        throw this.grant.refusal(`${right} ${id}`);
    }
  }
}
