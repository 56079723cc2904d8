import { pino } from 'pino';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { Coordination } from '../../server/cluster/coordination.js';
import { InProcessCoordination } from '../../server/cluster/in-process.js';
import { encodeRecord } from '../../server/cluster/records.js';
import { ClusterView } from '../../server/cluster/view.js';
import { digest } from '../../server/config/layer.js';
import { Membership } from '../../server/rules/membership.js';
import { UNANIMOUS_MS } from '../../server/rules/rollout.js';

const rulesOf = (name) => ({ limits: { [name]: { limit: 1, per: '1h' } } });

/** A node's copy of a store that several share. It misses what happens while it is cut off. */
class Link extends Coordination {
  private up = true;

  constructor(private readonly store: InProcessCoordination) {
    super();
    store.on('change', (key) => {
      const entry = store.entries.get(key);
      setTimeout(() => this.up && this.update(key, entry), 5);
    });
  }

  get connected() {
    return this.up;
  }

  async start() {
    for (const key of new Set([...this.copy.keys(), ...this.store.entries.keys()])) {
      this.update(key, this.store.entries.get(key));
    }
    this.up = true;
  }

  write(write) {
    return this.store.write(write);
  }

  async close() {
    this.up = false;
  }
}

const envoyOf = (name) => [{ domain: name, descriptors: [] }];
const KINDS = {
  rules: {
    offer: (membership, name) => membership.offer(rulesOf(name)),
    nameIn: (record) => Object.keys(record.rules.limits)[0],
    released: (name) => ({ rules: rulesOf(name), version: 1, file: digest(JSON.stringify(rulesOf(name))) }),
  },
  envoy: {
    offer: (membership, name) => membership.offerEnvoy(envoyOf(name)),
    nameIn: (record) => record.domains[0].domain,
    released: (name) => ({ domains: envoyOf(name) }),
  },
};

describe.each(Object.entries(KINDS))('%s', (kind, { offer, nameIn, released }) => {
  const log = pino({ level: 'silent' });
  const pass = (ms = 1000) => vi.advanceTimersByTimeAsync(ms);
  let store: InProcessCoordination;
  /** Each file that has been in force, in order. */
  let stored: string;

  beforeEach(() => {
    vi.useFakeTimers();
    store = new InProcessCoordination();
    stored = '';
    store.on('change', (key) => {
      if (key === kind && store.entries.has(key)) stored += nameIn(JSON.parse(store.entries.get(key).value));
    });
    return () => vi.useRealTimers();
  });

  async function start(id, name?, link: Coordination = new Link(store)) {
    const view = new ClusterView(id, {}, link, log);
    await link.start();
    const membership = new Membership(view, link, id, log);
    const change = (next) => Promise.all([offer(membership, next), pass()]);
    await (name ? change(name) : pass());
    const stop = async () => {
      await membership.stop();
      await store.write({ key: `members/${id}`, value: undefined });
      if (view.leader === id) await store.write({ key: 'leader', value: undefined });
      await pass();
    };
    return { view, link, membership, change, stop };
  }

  test('an old node that leads or restarts brings nothing back, and every node names it', async () => {
    const [a, b, bare] = [await start('a', 'A'), await start('b', 'A'), await start('bare')];
    const c = await start('c', 'B');
    await a.stop();
    const again = await start('a2', 'A');
    await pass(2 * UNANIMOUS_MS);
    expect(stored).toBe('AB');
    for (const { membership } of [b, bare, c, again]) {
      expect(membership.problems).toEqual([
        { kind: 'rules-differ', text: expect.stringContaining('of a2, b differs') },
      ]);
    }
    await b.change('B');
    await again.stop();
    expect([stored, c.membership.problems]).toEqual(['AB', []]);
  });

  test('a deploy that is rolled back applies once every node has had the old file for a minute', async () => {
    const [a] = [await start('a', 'A'), await start('bare')];
    await pass(2 * UNANIMOUS_MS);
    await (await start('b', 'B')).stop();
    await pass(UNANIMOUS_MS - 5000);
    expect(stored).toBe('AB');
    await pass(5000);
    expect([stored, a.membership.problems]).toEqual(['ABA', []]);
  });

  test('time without etcd is no part of that minute', async () => {
    const a = await start('a', 'A');
    await (await start('b', 'B')).stop();
    await a.link.close();
    await pass(2 * UNANIMOUS_MS);
    await a.link.start();
    await pass(5000);
    expect(stored).toBe('AB');
  });

  test('a node that gets each update late brings none back, and a change back on disk applies at once', async () => {
    const [early, late] = [await start('a', 'A'), await start('b', 'A')];
    await early.change('B');
    await early.change('C');
    await late.change('B');
    await late.change('C');
    expect(stored).toBe('ABC');
    await late.change('A');
    await early.change('A');
    expect(stored).toBe('ABCA');
  });

  test('after etcd has lost its data, the newer file is stored again', async () => {
    await start('a', 'A');
    await start('b', 'B');
    for (const key of [...store.entries.keys()]) store.write({ key, value: undefined });
    await pass();
    expect(stored).toBe('ABB');
  });

  test('a node takes the lead from one of release 0.1, which would keep its own file in force', async () => {
    const put = (key, record) => store.write({ key, value: encodeRecord(record) });
    await put('members/old', { id: 'old', address: 'old', clients: 0, hasRules: kind === 'rules', hasEnvoy: true });
    await put('leader', { id: 'old' });
    await put(kind, released('A'));
    expect((await start('same', 'A')).view.leader).toBe('old');
    const fresh = await start('fresh', 'B');
    expect([stored, fresh.view.leader]).toEqual(['AB', 'fresh']);
  });

  test("a lone node's file always applies", async () => {
    for (const name of 'ABA') await (await start(name, name, store)).stop();
    expect(stored).toBe('ABA');
  });

  test('a refused file is a problem until a good one comes', async () => {
    const { membership, change } = await start('a', 'A');
    if (kind === 'rules') membership.publisher.refuse('line 3');
    else await membership.offerEnvoy(new Error('line 3'));
    expect(membership.problems).toEqual([{ kind: 'rules-file', text: expect.stringMatching(/was refused: line 3/) }]);
    await change('A');
    expect(membership.problems).toEqual([]);
  });
});
