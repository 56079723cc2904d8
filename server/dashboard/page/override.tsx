import type { JSX } from 'preact';
import { isMap, parseDocument, stringify } from 'yaml';
import type { InspectKeyResponse } from '../../../proto/gen/weir/v1/admin.js';
import { call, change } from './api.js';
import { DraftForm, type InForce, type Piece } from './draft.js';
import { visible } from './format.js';
import { keyPhrase } from './key-text.js';

function inForceOf({ override, rulesVersion }: InspectKeyResponse): InForce {
  return { text: override && stringify(JSON.parse(override)), version: rulesVersion };
}

interface PlanProps {
  plans: readonly string[];
  text: string;
  type(text: string): void;
}

/** Reads and writes the `plan` field of the text. */
function Plan({ plans, text, type }: PlanProps): JSX.Element {
  const yaml = parseDocument(text);
  const readable = yaml.errors.length === 0 && (yaml.contents === null || isMap(yaml.contents));
  function pick(plan: string): void {
    if (plan !== '') yaml.set('plan', plan);
    else if (yaml.has('plan')) yaml.delete('plan');
    type(isMap(yaml.contents) && yaml.contents.items.length > 0 ? yaml.toString() : '');
  }
  return (
    <label class="row">
      Plan
      <select
        aria-label="Plan"
        disabled={!readable}
        value={String((readable && yaml.get('plan')) || '')}
        onChange={(event) => pick(event.currentTarget.value)}
      >
        <option value="">As its calls say</option>
        {plans.map((plan) => (
          <option key={plan} value={plan}>
            {visible(plan)}
          </option>
        ))}
      </select>
    </label>
  );
}

interface OverrideProps {
  level: InspectKeyResponse;
  plans: readonly string[];
  onChange(): void;
  onClose(): void;
}

export function Override({ level, plans, onChange, onClose }: OverrideProps): JSX.Element {
  const { rule, key, algorithm, limit } = level;
  const piece: Piece = {
    subject: `the override of ${keyPhrase(level)}`,
    load: async () => inForceOf(await call('inspectKey', { rule, key })),
    store: async (text, { version }) => (await change('setOverride', { rule, key, text, ifVersion: version })).result!,
  };
  const field = algorithm === 'concurrency' ? 'concurrency' : 'limit';
  return (
    <DraftForm
      {...{ piece, onChange, onClose }}
      inForce={inForceOf(level)}
      // A limit here would outrank the plan that is picked next.
      example={plans.length > 0 ? '' : `${field}: ${limit}\n`}
      label="The override, as YAML"
      removal="Put this key back on its rule's own terms?"
    >
      {(text, type) => (
        <>
          <p class="muted">
            An override sets any of the rule's fields, such as <span class="key">{`${field}: 1000`}</span>, for this key
            alone.
          </p>
          {plans.length > 0 && <Plan {...{ plans, text, type }} />}
        </>
      )}
    </DraftForm>
  );
}
