import { unknownRule, WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';
import type { Coordination } from '../cluster/coordination.js';
import { RULES, type RulesVersion } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import { alike } from '../config/alike.js';
import type { Draft } from '../config/drafts.js';
import { runJob } from '../config/jobs.js';
import { type Change, idOf, idsOf, MOST_LISTED, summary } from '../config/layer.js';
import { contextOf, overridesPatch } from '../config/override-edits.js';
import { MAIN, OVERRIDES, type Patch, type Row } from '../config/tables.js';
import { EditLock } from './edit-lock.js';
import { RuleHistory } from './history.js';

/** Their notes share one etcd value with the rules. */
const MAX_EDITS = 2000;

interface Terms {
  readonly who: string;
  /** The version that the caller saw, if it says. */
  readonly ifVersion: number | undefined;
  /** With no `ifVersion`, it may not change a rule that has an edit: the caller may never have seen that. */
  readonly blind?: boolean;
  /** The start of its line in the history. */
  readonly note?: string;
}

export interface Edit extends Terms {
  /** The part of the rules that it replaces. A change to that part while it is under way is a conflict. */
  readonly subject: (rules: RulesDocument) => unknown;
  readonly apply: (rules: RulesDocument) => object;
}

/** An edit of some overrides of one rule, which leaves the others unread. */
export interface OverridesEdit extends Terms {
  readonly rule: string;
  /** A change to this key's override while the edit is under way is a conflict. */
  readonly key?: string;
  /** Removes the overrides of all other keys. */
  readonly replace?: boolean;
  /** Gives the overrides, checked against the `contextOf` their rule. */
  readonly check: (context: RulesDocument) => Promise<Row[]> | Row[];
}

export interface Edited {
  readonly version: number;
  /** Abridged. */
  readonly changes: readonly Change[];
  readonly patch: Patch;
}

function conflict(cause: string, { version, who, what }: RulesVersion): WeirError {
  const last = who && ` (${who}: ${what})`;
  return new WeirError('conflict', `${cause}; nothing was changed. The rules are at version ${version}${last}`);
}

/** Makes edits, each by a compare-and-swap on the rules in force. */
export class Editor {
  readonly history: RuleHistory;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
  ) {
    this.history = new RuleHistory(view, coordination);
  }

  /** Resolves once the edit is stored. */
  edit(edit: Edit): Promise<Edited> {
    const { view } = this;
    const seen = view.document;
    const overtaken = (): boolean => !alike(edit.subject(seen), edit.subject(view.document));
    return this.inTurn(edit, overtaken, () => this.draft(edit.apply(view.document)));
  }

  /** What it would take to put these rules in force. */
  draft(wanted: object): Promise<Draft> {
    return runJob('draftEdit', { stored: this.view.ruleTables.toJSON(), wanted });
  }

  editOverrides(edit: OverridesEdit): Promise<Edited> {
    const { view } = this;
    const { rule, key } = edit;
    const subject = (): unknown => key !== undefined && view.ruleTables.rows(OVERRIDES + rule).get(key);
    const seen = subject();
    let checked: { context: RulesDocument; rows: Row[] } | undefined;
    const draft = async (): Promise<Draft | undefined> => {
      const { rules, rulesRevision } = view;
      if (!Object.hasOwn(rules.document.limits ?? {}, rule)) throw unknownRule(rule);
      const context = contextOf(rules.document, rule);
      // A large file is checked once, however many other edits come in between.
      if (!checked || !alike(context, checked.context)) checked = { context, rows: await edit.check(context) };
      return view.rulesRevision === rulesRevision ? this.draftOverrides(edit, checked.rows) : undefined;
    };
    return this.inTurn(edit, () => subject() !== seen, draft);
  }

  private draftOverrides({ rule, replace }: OverridesEdit, given: readonly Row[]): Draft {
    const { ruleTables, rules } = this.view;
    const inForce = ruleTables.rows(OVERRIDES + rule);
    const rows = given.filter(([key, value]) => (inForce.get(key) ?? null) !== value);
    if (replace) {
      const named = new Set(given.map(([key]) => key));
      for (const key of inForce.keys()) if (!named.has(key)) rows.push([key, null]);
    }
    if (rows.length === 0) return { patch: [], changes: [], what: '' };
    // As `abridged` would have it.
    const changed = rows.slice(0, MOST_LISTED);
    const before: Row[] =
      inForce.size <= MOST_LISTED ? [...inForce] : changed.map(([k]) => [k, inForce.get(k) ?? null]);
    const specOf = (listed: Iterable<Row>): RuleSpec => {
      const overrides = [...listed].flatMap(([key, text]) => (text === null ? [] : [[key, JSON.parse(text)]]));
      return {
        ...rules.document.limits![rule],
        ...(overrides.length > 0 && { overrides: Object.fromEntries(overrides) }),
      };
    };
    const changes = [
      { id: idOf('limits', rule), before: specOf(before), after: specOf(new Map([...before, ...changed])) },
    ];
    const what = summary(changes, rows.length - changed.length);
    return { patch: overridesPatch(ruleTables, rule, rows), changes, what };
  }

  /** One node's edits take turns, so that they do not spoil each other's swaps. */
  private inTurn(...edit: Parameters<Editor['make']>): Promise<Edited> {
    const result = this.queue.then(() => this.make(...edit));
    this.queue = result.catch(() => {});
    return result;
  }

  /** `draft` works from the rules in force. It may give nothing if they have changed meanwhile. */
  private async make(terms: Terms, overtaken: () => boolean, draft: () => Promise<Draft | undefined>): Promise<Edited> {
    const { view, history } = this;
    await history.until(() => view.rulesVersion.version >= (terms.ifVersion ?? 0));
    const lock = new EditLock(this.coordination, view.localClock);
    for (;;) {
      await lock.free();
      const edited = await lock.attempt(() => this.attempt(terms, overtaken, draft));
      if (edited) return edited;
    }
  }

  /** Undefined if another change came first. */
  private async attempt(...[terms, overtaken, draft]: Parameters<Editor['make']>): Promise<Edited | undefined> {
    const { view, history } = this;
    if (this.coordination.full) throw new WeirError('not-stored', 'etcd is full; nothing was changed');
    if (!this.coordination.connected) throw new WeirError('not-stored', 'etcd is not answering; nothing was changed');
    if (view.unreadable.has(RULES)) throw new WeirError('not-stored', 'the rules are stored in a newer format');
    const ifRevision = history.revision;
    const drafted = await draft();
    if (drafted === undefined || history.revision !== ifRevision) return undefined;
    const { patch, changes } = drafted;
    // An edit that is already in force cannot conflict, so a retry is safe.
    const next = changes.length > 0 ? this.nextVersion(terms, overtaken, drafted) : view.rulesVersion;
    const swap =
      changes.length > 0 ? history.replace(patch, next, { ifRevision, durable: true }) : history.confirm(ifRevision);
    const stored = await swap.catch((error) => {
      if (error.code === 'not-stored' || error.code === 'invalid-rules') throw error;
      throw new WeirError('not-stored', `etcd did not confirm the edit, so look at the history: ${error.message}`);
    });
    const current = await history.until(() => history.revision !== ifRevision);
    if (stored) return { version: next.version, changes, patch };
    if (current) return undefined;
    throw new WeirError('not-stored', "this node's copy of the rules is behind; nothing was changed");
  }

  /** Throws if the edit may not be made. */
  private nextVersion({ who, ifVersion, blind, note }: Terms, overtaken: () => boolean, draft: Draft): RulesVersion {
    const { rulesVersion: old, ruleTables, clock } = this.view;
    const { patch, changes } = draft;
    if (ifVersion !== undefined && ifVersion !== old.version) {
      throw conflict(`this edit was made for version ${ifVersion}`, old);
    }
    if (ifVersion === undefined && overtaken()) throw conflict('another change came first', old);
    const edits = ruleTables.main('edits');
    const unseen = blind && ifVersion === undefined && changes.find(({ id }) => id in edits);
    if (unseen) throw conflict(`${unseen.id} has an edit, so say which version you mean to replace`, old);
    const nextEdits = new Map(new Map(patch).get(MAIN)).get('edits') ?? '{}';
    if (Object.keys(JSON.parse(nextEdits)).length > MAX_EDITS) {
      throw invalid(`more than ${MAX_EDITS} rules would differ from the rules file; change the file`);
    }
    const what = (note ? `${note}: ` : '') + draft.what;
    const made = { at: Math.round(clock.now()), source: 'edit', who, what, changed: idsOf(changes) } as const;
    return { file: old.file, version: old.version + 1, ...made };
  }
}
