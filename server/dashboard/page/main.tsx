import { type JSX, render } from 'preact';
import { useState } from 'preact/hooks';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { Outcomes } from './actions.js';
import { session } from './api.js';
import { Bans } from './bans.js';
import { Breakers } from './breakers.js';
import { Nodes } from './cluster.js';
import { Denied, isDenial } from './denied.js';
import { Editor } from './editor.js';
import { Events } from './events.js';
import { visible } from './format.js';
import { LAST_HOUR, useHistory } from './history.js';
import { HistoryNote } from './history-note.js';
import { type Polled, usePoll } from './hooks.js';
import { Inspector, type RuleKey } from './inspector.js';
import { Keys } from './keys.js';
import { Limits } from './limits.js';
import { Banner, Overview } from './overview.js';
import { Notice } from './parts.js';
import type { Range } from './range.js';
import { RangePicker, useRange } from './range-picker.js';
import { Rules } from './rules.js';
import { SignIn } from './sign-in.js';
import { loadSnapshot, type Snapshot } from './snapshot.js';
import { StaleSince } from './stale.js';
import { moment } from './times.js';
import { liveTraffic, pastTraffic } from './traffic.js';

function Header({ polled: { at, stale }, range }: { polled: Polled<Snapshot>; range: Range | undefined }): JSX.Element {
  const signOut = (): void => {
    session.signOut();
    location.reload();
  };
  return (
    <header class="row">
      <img src="dashboard/icon.svg" alt="" width={24} height={24} />
      <h1>Weir</h1>
      <span class="muted grow clip">{location.host}</span>
      {at && (
        <span class={`freshness dot ${stale ? 'bad' : 'good'}`}>{stale ? `As of ${moment(at)}` : 'Connected'}</span>
      )}
      <RangePicker range={range} />
      {session.token() && (
        <button type="button" class="quiet" onClick={signOut}>
          Sign out
        </button>
      )}
    </header>
  );
}

function Unanswered({ error }: Polled<Snapshot>): JSX.Element {
  if (error && error.code !== 'closed') {
    return (
      <Notice tone="bad" title="Cannot read the cluster.">
        {error.message}
      </Notice>
    );
  }
  return (
    <Notice tone="bad" title={error ? 'Cannot reach this node.' : 'This node is not answering.'}>
      The page keeps trying. Any other node serves the same page.
    </Notice>
  );
}

function App(): JSX.Element {
  const [turn, setTurn] = useState(0);
  const [editing, edit] = useState<RuleId>();
  const [inspected, inspect] = useState<RuleKey>();
  const { range, fault } = useRange();
  const polled = usePoll(loadSnapshot, turn);
  const { value: snapshot, error, at, stale } = polled;
  const history = useHistory(range ?? LAST_HOUR, turn);
  const refresh = (): void => setTurn((before) => before + 1);

  if (error?.code === 'unauthenticated') return <SignIn onDone={refresh} />;
  const past = history.value && pastTraffic(history.value);
  const traffic = range ? past : snapshot && liveTraffic(snapshot.stats, history.value);
  const oldIf = (old: boolean | undefined): string => (old && !stale ? 'stack stale' : 'stack');
  const note = <HistoryNote {...history} live={!range} />;
  const events = history.value && past && (
    <div class={oldIf(history.stale)}>
      <Events key={JSON.stringify(range)} history={history.value} live={!range} />
    </div>
  );
  return (
    <StaleSince.Provider value={stale ? at : undefined}>
      <div class="page stack">
        <Header polled={polled} range={range} />
        {fault && (
          <Notice tone="bad" title="The time range in this address is not valid:">
            {visible(fault)}. This is the live view.
          </Notice>
        )}
        {stale ? <Unanswered {...polled} /> : snapshot && <Banner {...snapshot} />}
        {snapshot && (
          <main class={stale ? 'stack stale' : 'stack'}>
            {range && note}
            {traffic && (
              <div class={oldIf(range && history.stale)}>
                <Overview
                  snapshot={snapshot}
                  traffic={traffic}
                  earlier={range || history.stale ? undefined : past}
                  onInspect={inspect}
                />
                <div class="columns">
                  <Limits {...snapshot} traffic={traffic} onEdit={edit} onInspect={inspect} />
                  <Keys
                    key={JSON.stringify(range)}
                    traffic={traffic}
                    range={range}
                    rules={snapshot.rules}
                    onInspect={inspect}
                  />
                </div>
              </div>
            )}
            {range && events}
            {range && <h2 class="now">Now</h2>}
            <div class="columns">
              <Breakers {...snapshot} onEdit={edit} onChange={refresh} />
              <Nodes {...snapshot} onChange={refresh} />
              <Bans {...snapshot} onInspect={inspect} />
              <Rules {...snapshot} onEdit={edit} onChange={refresh} />
            </div>
            {!range && events}
            {!range && note}
          </main>
        )}
        {snapshot && editing && (
          <Editor id={editing} rules={snapshot.rules} onChange={refresh} onClose={() => edit(undefined)} />
        )}
        {snapshot &&
          inspected &&
          (isDenial(snapshot.rules, inspected) ? (
            <Denied {...snapshot} id={inspected} onEdit={edit} onClose={() => inspect(undefined)} />
          ) : (
            <Inspector {...snapshot} id={inspected} onChange={refresh} onClose={() => inspect(undefined)} />
          ))}
        <Outcomes />
      </div>
    </StaleSince.Provider>
  );
}

render(<App />, document.body);
