import { type JSX, render } from 'preact';
import { useState } from 'preact/hooks';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { Outcomes } from './actions.js';
import { session } from './api.js';
import { Bans } from './bans.js';
import { Breakers } from './breakers.js';
import { Changes, Nodes } from './cluster.js';
import { Editor } from './editor.js';
import { timeOfDay } from './format.js';
import { usePoll } from './hooks.js';
import { Inspector, type RuleKey } from './inspector.js';
import { Keys } from './keys.js';
import { Limits } from './limits.js';
import { Banner, Totals } from './overview.js';
import { Notice } from './parts.js';
import { SignIn } from './sign-in.js';
import { loadSnapshot } from './snapshot.js';

function App(): JSX.Element {
  const [turn, setTurn] = useState(0);
  const [editing, edit] = useState<RuleId>();
  const [inspected, inspect] = useState<RuleKey>();
  const { value: snapshot, error, at } = usePoll(loadSnapshot, turn);
  const refresh = (): void => setTurn((before) => before + 1);
  const signOut = (): void => {
    session.signOut();
    location.reload();
  };

  if (error?.code === 'unauthenticated') return <SignIn onDone={refresh} />;
  return (
    <div class="page stack">
      <header class="row">
        <img src="dashboard/icon.svg" alt="" width={24} height={24} />
        <h1>Weir</h1>
        <span class="muted grow clip">{location.host}</span>
        {at && <span class={`dot ${error ? 'bad' : 'good'}`}>{error ? `As of ${timeOfDay(at)}` : 'Live'}</span>}
        {session.token() && (
          <button type="button" class="quiet" onClick={signOut}>
            Sign out
          </button>
        )}
      </header>
      {error && (
        <Notice tone="bad" title={error.code === 'closed' ? 'Cannot reach this node.' : 'Cannot read the cluster.'}>
          {error.code === 'closed' ? 'Trying again each second. Any other node serves the same page.' : error.message}
        </Notice>
      )}
      {snapshot && !error && <Banner {...snapshot} />}
      {snapshot && (
        <main class={error ? 'stack stale' : 'stack'}>
          <Totals {...snapshot} />
          <div class="columns">
            <Limits {...snapshot} onEdit={edit} />
            <Keys {...snapshot} onInspect={inspect} />
            <Breakers {...snapshot} onEdit={edit} onChange={refresh} />
            <Nodes {...snapshot} onChange={refresh} />
            <Changes {...snapshot} onEdit={edit} />
            <Bans {...snapshot} onChange={refresh} />
          </div>
        </main>
      )}
      {snapshot && editing && (
        <Editor id={editing} rules={snapshot.rules} onChange={refresh} onClose={() => edit(undefined)} />
      )}
      {inspected && <Inspector id={inspected} onClose={() => inspect(undefined)} />}
      <Outcomes />
    </div>
  );
}

render(<App />, document.body);
