// One version of the rules: what it changed, what it held, and the way back to it.
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { stringify } from 'yaml';
import type { RuleDifference, RulesVersion } from '../../../proto/gen/weir/v1/admin.js';
import { ActionButton } from './actions.js';
import { CHANGE_TIMEOUT_MS, call, change } from './api.js';
import { pathOf } from './editor.js';
import { counted, visible } from './format.js';
import { List } from './list.js';
import { Dialog, Notice, Tabs } from './parts.js';
import { mayEdit, mayEditSome } from './rights.js';
import { MOST_OVERRIDES, type Snapshot } from './snapshot.js';

/** The node lists no more of a rule's overrides that differ. */
const MOST_LISTED = 100;

/** Loads once. Give it a `key` to load again. */
function Loaded<T>({ load, children }: { load(): Promise<T>; children(value: T): JSX.Element }): JSX.Element {
  const [{ value, error }, set] = useState<{ value?: T; error?: Error }>({});
  useEffect(() => {
    load().then(
      (value) => set({ value }),
      (error) => set({ error }),
    );
  }, []);
  if (error) {
    return (
      <Notice tone="bad" title="Cannot read this version:">
        {error.message}
      </Notice>
    );
  }
  return value === undefined ? <p class="empty">Reading…</p> : children(value);
}

async function compare(from: number, to: number): Promise<RuleDifference[]> {
  return (await call('compareRuleVersions', { from, to }, CHANGE_TIMEOUT_MS)).rules;
}

function Side({ sign, json }: { sign: '−' | '+'; json: string }): JSX.Element | null {
  if (json === '') return null;
  const lines = stringify(JSON.parse(json)).trimEnd().split('\n');
  return (
    <pre class={sign === '+' ? 'side good' : 'side bad'}>
      {lines.map((line) => `${sign} ${visible(line)}`).join('\n')}
    </pre>
  );
}

function Difference({ rules }: { rules: readonly RuleDifference[] }): JSX.Element {
  const cut = rules.filter(({ overridesChanged }) => overridesChanged > MOST_LISTED);
  return (
    <section aria-label="Difference">
      <List
        items={rules.flatMap(({ fields }) => fields)}
        noun="change"
        idOf={({ path }) => path}
        textOf={({ path, before, after }) => `${path} ${before} ${after}`}
        empty="No rule differs."
      >
        {({ path, before, after }) => (
          <li>
            <p class="key">{visible(path)}</p>
            <Side sign="−" json={before} />
            <Side sign="+" json={after} />
          </li>
        )}
      </List>
      {cut.map((rule) => (
        <p key={rule.name} class="muted small">
          {counted(rule.overridesChanged, 'override')} of {pathOf(rule)} differ. The first {MOST_LISTED} are listed.
        </p>
      ))}
    </section>
  );
}

interface VersionProps extends Pick<Snapshot, 'status' | 'rules'> {
  chosen: RulesVersion;
  onChange(): void;
  onClose(): void;
}

/** It undoes only what it has shown: if the rules move on, the operator must compare again. */
function RollBack({ chosen: { version }, status, rules, onChange, onClose }: VersionProps): JSX.Element {
  const [from, setFrom] = useState(rules.version);
  const overtaken = rules.version > from;
  async function work(): Promise<string> {
    const { result } = await change('rollBackRules', { version, ifVersion: from });
    if (result!.changes.length === 0) return `Nothing changed: the rules were already as in version ${version}.`;
    return `Rolled ${counted(result!.changes.length, 'rule')} back to version ${version}, as version ${result!.version}.`;
  }
  const load = async (): Promise<RuleDifference[]> =>
    (await compare(from, version)).filter(({ name }) => mayEdit(status, name));
  return (
    <Loaded key={from} load={load}>
      {(differing) => (
        <>
          <p class="muted">Going back from version {from} would change this, in the whole cluster at once:</p>
          <Difference rules={differing} />
          <footer class="row">
            <ActionButton
              class="danger"
              subject={`the rules, to version ${version}`}
              done="rolled back"
              off={overtaken || differing.length === 0}
              work={work}
              onEnd={onChange}
              onDone={onClose}
            >
              Roll back to version {version}
            </ActionButton>
          </footer>
          {overtaken && (
            <p class="row">
              <span class="warn grow">Version {rules.version} has come into force since.</span>
              <button type="button" onClick={() => setFrom(rules.version)}>
                Compare again
              </button>
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

export function Version(props: VersionProps): JSX.Element {
  const { chosen, status, rules, onClose } = props;
  const { version, at, who, source } = chosen;
  const inForce = version === rules.version;
  const views = [
    // Nothing is kept to compare the oldest with.
    ...(version > rules.history.at(-1)!.version ? ['What it changed'] : []),
    'Its rules',
    ...(!inForce && mayEditSome(status) ? ['Roll back'] : []),
  ];
  const [view, setView] = useState(views[0]!);
  return (
    <Dialog title={`Version ${version}`} onClose={onClose}>
      <div class="row wrap spaced">
        <span class="muted grow">
          {[inForce && 'In force', new Date(at).toLocaleString(), visible(who || source)].filter(Boolean).join(' · ')}
        </span>
        <Tabs options={views} value={view} onPick={setView} />
      </div>
      {view === 'What it changed' && (
        <Loaded load={() => compare(version - 1, version)}>{(differing) => <Difference rules={differing} />}</Loaded>
      )}
      {view === 'Its rules' && (
        <Loaded load={() => call('getRules', { version, mostOverrides: MOST_OVERRIDES }, CHANGE_TIMEOUT_MS)}>
          {({ rules: json, leftOut }) => (
            <pre>
              {leftOut.map(({ rule, count }) => `# ${rule} also has ${counted(count, 'override')}\n`).join('')}
              {stringify(JSON.parse(json)).split('\n').map(visible).join('\n')}
            </pre>
          )}
        </Loaded>
      )}
      {view === 'Roll back' && <RollBack {...props} />}
    </Dialog>
  );
}
