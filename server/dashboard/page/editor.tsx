import type { JSX } from 'preact';
import { stringify } from 'yaml';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { change } from './api.js';
import { DraftForm, type InForce, type Piece } from './draft.js';
import { visible } from './format.js';
import { Dialog } from './parts.js';
import { loadRules, type RulesInForce } from './snapshot.js';

const EXAMPLES: Record<string, string> = {
  limits: 'limit: 100\nper: 1m\n',
  breakers: 'failureRate: 50%\nwindow: 10s\nminCalls: 20\nopenFor: 30s\n',
  policies: 'trustedProxies: none\nlimits:\n  - rule: api\n    by: ip\n',
  system: 'inFlight: 1000\n',
};

export function pathOf({ section, name }: RuleId): string {
  return visible([section, name].filter(Boolean).join('.'));
}

export function specOf({ document }: RulesInForce, { section, name }: RuleId): unknown {
  const entries = document[section as keyof typeof document];
  return section === 'system' ? entries : new Map(Object.entries(entries ?? {})).get(name);
}

function inForceOf(rules: RulesInForce, id: RuleId): InForce {
  const spec = specOf(rules, id);
  const keepOverrides = id.section === 'limits' && rules.leftOut.has(id.name);
  return { text: spec === undefined ? '' : stringify(spec), version: rules.version, keepOverrides };
}

interface EditorProps {
  /** A rule that is not in force is added. */
  id: RuleId;
  rules: RulesInForce;
  onChange(): void;
  onClose(): void;
}

export function Editor({ id, rules, onChange, onClose }: EditorProps): JSX.Element {
  const inForce = inForceOf(rules, id);
  const piece: Piece = {
    subject: pathOf(id),
    load: async () => inForceOf(await loadRules(), id),
    store: async (text, { version: ifVersion, keepOverrides = false }) =>
      (await change('editRule', { ...id, text, keepOverrides, ifVersion })).result!,
  };
  const named = id.section === 'limits' || id.section === 'breakers';
  return (
    <Dialog title={`${inForce.text ? 'Edit' : 'Add'} ${piece.subject}`} onClose={onClose}>
      <DraftForm
        key={piece.subject}
        {...{ piece, inForce, onChange, onClose }}
        example={EXAMPLES[id.section]!}
        label="The rule, as YAML"
        removal={`Remove ${piece.subject} from the whole cluster?${named ? ' Calls that name it will fail.' : ''}`}
      >
        {() => (
          <p class="muted">
            A save applies to the whole cluster at once, and keeps usage.
            {inForce.keepOverrides && ' The overrides are too many to show here, and stay as they are.'}
          </p>
        )}
      </DraftForm>
    </Dialog>
  );
}
