import { objectText } from '../../core/rules/override-table.js';
import type { Summary } from '../../proto/gen/weir/v1/summary.js';
import type { ClusterView } from '../cluster/view.js';
import { MAIN, OVERRIDES, type Patch } from '../config/tables.js';
import type { Fields } from './session.js';
import { summarize } from './thin/summary.js';

/** What streams are told of the rules: all of them, or what has changed. */
export class RulePushes {
  /** Made only when a stream needs it. */
  private text: string | undefined;
  private summary: Summary | undefined;

  constructor(private readonly view: ClusterView) {}

  get whole(): Fields {
    this.text ??= this.view.ruleTables.documentText();
    return { rules: this.text, ...this.identity };
  }

  /** For a thin client. */
  get summed(): Fields {
    this.summary ??= summarize(this.view.rules);
    return { summary: this.summary, ...this.identity };
  }

  /** Call for each change. Undefined if there are no overrides, so that the whole is no longer. */
  changed(patch: Patch): Fields | undefined {
    this.summary = undefined;
    if (patch.length > 0) this.text = undefined;
    if (this.view.ruleTables.overrideCount === 0) return undefined;
    const overrides = patch
      .filter(([table]) => table.startsWith(OVERRIDES))
      .map(([table, rows]) => ({ rule: table.slice(OVERRIDES.length), overrides: objectText(rows) }));
    const rules = new Map(new Map(patch).get(MAIN)).get('rules') ?? '';
    return { ruleChanges: { rules, overrides }, ...this.identity };
  }

  private get identity(): Fields {
    const { rulesRevision, rulesVersion, ruleTables, standIn } = this.view;
    const edited = Object.keys(ruleTables.main('edits')).length > 0;
    const file = rulesVersion.version === 0 ? standIn : rulesVersion.file;
    return { rulesRevision, rulesDigest: edited || ruleTables.overrideCount === 0 ? '' : file };
  }
}
