import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../client/index.js';
import { startBrowser } from '../rig/browser.js';
import { button, card, openPage, shows } from '../rig/dashboard.js';
import { rulesFile, spawnNode, startCluster, until } from '../rig/servers.js';
import { accessFile, secretOf } from '../rig/teams.js';

const ADMIN = 'admin-token-of-the-test';
const CLIENT = 'client-token-of-the-test';
const MARKUP = '<img src=x onerror=alert(1)>';
const RULES = {
  limits: {
    api: { limit: 200, per: '1s', burst: 200 },
    login: { limit: 2, per: '1h' },
    search: { limit: 10, per: '1h' },
    upload: { limit: 10, per: '1h' },
    quota: { limit: 10, resets: 'monthly', plans: { pro: { limit: 100 } } },
  },
  breakers: { payments: { failureRate: '50%', window: '60s', minCalls: 20, openFor: '30s' } },
  policies: {
    site: {
      trustedProxies: 'none',
      limits: [{ rule: 'login', by: 'ip', ban: { after: 2, within: '1m', for: '10m' } }],
    },
  },
};

const [browser, cluster, open] = await Promise.all([
  startBrowser(),
  startCluster(RULES, 2, '--store-timeout', '2s'),
  spawnNode('--rules', rulesFile(RULES)),
]);
// The page is served by the other node, so all that it shows has crossed the cluster.
const weir = await connect(cluster.nodes[1].address, { deadlineMs: 5000 });

afterAll(async () => {
  await Promise.all([browser.close(), weir.close()]);
  await Promise.all([cluster.stop(), open.stop()]);
});

async function visit(node, options = {}) {
  const page = await openPage(browser, node.http, options);
  await page.goto(`http://${node.http}/`);
  return page;
}

async function post(node, path, body = {}, headers = {}) {
  const options = { method: 'POST', headers: { 'content-type': 'application/json', ...headers } };
  const [response] = await once(
    request(`http://${node.http}/v1/${path}`, options).end(JSON.stringify(body)),
    'response',
  );
  return { status: response.statusCode, text: Buffer.concat(await response.toArray()).toString() };
}

const admin = async (node, name, body) => JSON.parse((await post(node, `admin/${name}`, body)).text);
const limitOf = async (name) => (await weir.acquire(name, 'anyone', { cost: 0 })).remaining;

function keepCalling(work) {
  const timer = setInterval(work, 20);
  onTestFinished(() => clearInterval(timer));
}

describe('in a cluster', () => {
  test('it shows the nodes, live traffic, keys as text, and a key with its leases', async () => {
    const page = await visit(cluster.nodes[0]);
    for (const { address } of cluster.nodes) await shows(card(page, 'Nodes'), address);
    await shows(card(page, 'Nodes'), 'leader');
    await shows(card(page, 'api'), 'No calls');

    keepCalling(() => {
      for (let i = 0; i < 10; i++) void weir.acquire('api', 'alice');
      void weir.acquire('login', `${MARKUP}\u202e`);
    });
    await shows(card(page, 'api'), /[1-9][\d,.]*\/s allowed\s+[1-9][\d,.]*\/s refused/);
    await button(page, 'Most refused').click();
    await shows(card(page, 'Keys'), `${MARKUP}\\u{202e}`);
    expect(await page.locator('main img').count()).toBe(0);

    await card(page, 'Keys')
      .getByRole('button', { name: /^alice/ })
      .click();
    await shows(page.getByRole('dialog'), /Remaining\s+[\d.]+ of 200/);
    await shows(page.getByRole('table', { name: 'Leases' }), /[1-9][\d,]*\/s/);
  });

  test('a quota shows its period, its plans and what a key has used on a larger one', async () => {
    const page = await visit(cluster.nodes[0]);
    await shows(card(page, 'quota'), /10 per month for each key.*1 plan/);
    await weir.acquire('quota', 'acme', { plan: 'pro', cost: 60 });
    keepCalling(() => {
      for (let i = 0; i < 20; i++) void weir.acquire('quota', 'acme', { plan: 'pro', cost: 0 });
    });
    await button(page, 'Busiest').click();
    await card(page, 'Keys').getByRole('button', { name: /^acme/ }).click();
    await shows(page.getByRole('dialog'), /per month\s+Used\s+60/);
  });

  test('a rule is edited by keyboard, and a bad one shows its cause and keeps what was typed', async () => {
    const page = await visit(cluster.nodes[0]);
    const field = page.getByLabel('The rule, as YAML');
    await button(page, 'Edit limit search').press('Enter');
    expect(await field.inputValue()).toBe('limit: 10\nper: 1h\n');
    await field.fill('limit: 77\nper: soon');
    await button(page, 'Save').press('Enter');
    await shows(page.getByRole('dialog').getByRole('alert'), /Not saved.*per/s);
    await page.keyboard.press('Escape');
    await field.waitFor({ state: 'detached' });
    // The focus is back on the button.
    await page.keyboard.press('Enter');
    expect(await field.inputValue()).toBe('limit: 77\nper: soon');

    await field.fill('limit: 77\nper: 1h');
    await button(page, 'Save').press('Enter');
    await shows(card(page, 'search'), /edited.*77 per 1h/s);
    await shows(card(page, 'Rules'), 'limits.search');
    await until('the other node applies it', async () => (await limitOf('search')) === 77);
  });

  test("an edit does not overwrite someone else's unseen", async () => {
    const page = await visit(cluster.nodes[0]);
    const field = page.getByLabel('The rule, as YAML');
    await button(page, 'Edit limit upload').click();
    await field.fill('limit: 30\nper: 1h');
    await admin(cluster.nodes[1], 'editRule', { section: 'limits', name: 'upload', text: '{ limit: 20, per: 1h }' });
    await button(page, 'Save').click();
    await shows(card(page, 'In force now'), 'limit: 20');
    expect(await field.inputValue()).toBe('limit: 30\nper: 1h');
    expect(await limitOf('upload')).toBe(20);

    // A change to another rule is no conflict.
    await admin(cluster.nodes[1], 'editRule', { section: 'limits', name: 'other', text: '{ limit: 1, per: 1h }' });
    await button(page, 'Save over it').click();
    await until('it is in force', async () => (await limitOf('upload')) === 30);
  });

  test('many overrides are counted and not shown, and an edit of their rule keeps them', async () => {
    const text = ['key,limit', ...Array.from({ length: 5000 }, (_, i) => `tenant${i},3`)].join('\n');
    await admin(cluster.nodes[0], 'importOverrides', { rule: 'upload', text });
    const page = await visit(cluster.nodes[0]);
    const field = page.getByLabel('The rule, as YAML');
    await button(page, 'Edit limit upload').click();
    expect(await field.inputValue()).not.toContain('tenant');
    await field.fill('limit: 40\nper: 1h');
    await button(page, 'Save').click();
    await shows(card(page, 'upload'), /40 per 1h.*5,000 overrides/s);
  });

  test('on a phone, a breaker shows its failures and is forced, and a ban is lifted', async () => {
    const page = await visit(cluster.nodes[0], { viewport: { width: 390, height: 800 }, colorScheme: 'dark' });
    for (const fails of [true, false, false, false]) {
      await weir.protect('payments', async () => fails && Promise.reject(new Error('down'))).catch(() => {});
    }
    await post(cluster.nodes[1], 'report', { strikes: [{ rule: 'login', key: '192.0.2.7', count: 5 }] });
    await shows(card(page, 'Breakers'), '25% of 4 calls failed');
    await button(page, 'Force breaker payments').click();
    await button(page, 'Force open').click();
    await shows(card(page, 'Breakers'), 'closed → forced-open');
    await until('the client refuses', () => weir.protect('payments', async () => false, { fallback: () => true }));

    await shows(card(page, 'Bans'), '192.0.2.7');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
    expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe('rgb(14, 18, 23)');
    await button(page, 'Lift the ban on 192.0.2.7').click();
    await until('the ban is gone', async () => (await admin(cluster.nodes[1], 'listBans')).bans.length === 0);
  });

  test('a banner tells when Redis is down, and when the node is, until it is back', async () => {
    const [node] = cluster.nodes;
    const page = await visit(node);
    await shows(page.locator('body'), 'Connected');
    cluster.redis.signal('SIGSTOP');
    await weir.acquire('login', 'bob');
    await shows(page.getByRole('alert'), /Degraded.*Redis/s);
    await node.stop();
    await shows(page.getByRole('alert'), 'Cannot reach this node');
    await shows(card(page, 'Nodes'), node.address);
    cluster.redis.signal('SIGCONT');
    await node.start();
    await page.getByRole('alert').waitFor({ state: 'detached' });
  });

  test('a node that died is listed as lost, until it is dismissed', async () => {
    const [node, other] = cluster.nodes;
    const page = await visit(node);
    await other.stop();
    await shows(page.getByRole('alert'), `Lost without draining: ${other.address}`);
    await button(page, `Dismiss ${other.address}`).click();
    await page.getByRole('alert').waitFor({ state: 'detached' });
    await shows(page.getByRole('status'), `Dismissed the node ${other.address}`);
    await page.mouse.move(0, 0);
    await expect.poll(() => card(page, 'Nodes').innerText(), { timeout: 30_000 }).not.toContain(other.address);
  });

  test('a banner tells when Redis has come back empty', async () => {
    const page = await visit(cluster.nodes[0]);
    await post(cluster.nodes[0], 'acquire', { checks: [{ rule: 'login', key: 'carol' }] });
    await cluster.redis.stop();
    await cluster.redis.start();
    await shows(page.getByRole('alert'), 'Redis lost data');
  });
});

test('with tokens, only an admin gets in, and the token is in no cookie and no URL', async () => {
  const node = await spawnNode('--rules', rulesFile(RULES), '--admin-token', ADMIN, '--client-token', CLIENT);
  onTestFinished(() => node.stop());
  await until('it prints the URL', () => node.output.includes(`Dashboard: http://${node.http}/`));
  expect((await post(node, 'admin/getStats')).status).toBe(401);
  expect((await post(node, 'admin/getStats', {}, { authorization: `Bearer ${CLIENT}` })).status).toBe(403);

  const page = await visit(node);
  const urls = [];
  page.on('request', (each) => urls.push(each.url()));
  const signIn = async (token) => {
    await page.getByLabel('Admin token').fill(token);
    await page.keyboard.press('Enter');
  };
  await signIn('wrong');
  await shows(page.getByRole('alert'), 'the token is not valid');
  await signIn(CLIENT);
  await shows(page.getByRole('alert'), 'this needs an admin token');
  await signIn(ADMIN);
  await shows(card(page, 'Nodes'), node.address);
  await page.reload();
  await shows(card(page, 'Nodes'), node.address);
  expect(await page.context().cookies()).toEqual([]);
  expect(urls.join()).not.toContain(ADMIN);
  await button(page, 'Sign out').click();
  await page.getByLabel('Admin token').waitFor();
});

test("a team's token sees and steers only its own rules", async () => {
  const access = accessFile({ team: { edit: 'search, payments' } });
  const node = await spawnNode('--rules', rulesFile(RULES), '--access', access);
  onTestFinished(() => node.stop());
  const page = await visit(node);
  await page.getByLabel('Admin token').fill(secretOf('team'));
  await page.keyboard.press('Enter');
  await shows(card(page, 'search'), '10 per 1h');
  await shows(card(page, 'Breakers'), 'payments');
  expect(await page.locator('main').innerText()).not.toMatch(/login|upload|site/);
  await page.getByRole('button', { name: /^Force breaker payments/ }).click();
  await button(page, 'Force open').click();
  await shows(card(page, 'Breakers'), /forced.open/i);
  await until('it is logged', () => node.output.includes('"caller":"token team"'));
});

describe('a node with no token', () => {
  const FORCE = { breaker: { name: 'payments' }, state: 'forced-open' };
  const state = async () => (await admin(open, 'listBreakers')).breakers.map((each) => each.state).join();

  test("is neither called nor framed by another site's page", async () => {
    const url = `http://${open.http}/v1/admin/setBreaker`;
    // Sent as plain text, this form's one field reads as JSON.
    const html = `<iframe src="http://${open.http}/"></iframe><form method="post" enctype="text/plain" action="${url}">
      <input name='{"state":"forced-open","breaker":{"name":"payments","key":"' value='"}}'><button>Send</button></form>`;
    const site = createServer((_, response) => response.setHeader('content-type', 'text/html').end(html));
    await once(site.listen(0, '127.0.0.1'), 'listening');
    const page = await browser.newPage();
    onTestFinished(() => page.close().then(() => void site.close()));
    await page.goto(`http://127.0.0.1:${site.address().port}/`);
    expect(await page.frames()[1].title()).not.toBe('Weir');

    const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(FORCE) };
    await expect(page.evaluate(([url, init]) => fetch(url, init), [url, init])).rejects.toThrow('Failed to fetch');
    const [answer] = await Promise.all([page.waitForResponse(url), button(page, 'Send').click()]);
    expect(answer.status()).toBe(403);
    expect(await state()).toBe('closed');
  });

  test.each([
    [{ origin: 'http://other.example' }, 'another site'],
    [{ origin: 'null' }, 'another site'],
    [{ 'sec-fetch-site': 'same-site' }, 'another site'],
    [{ 'content-type': 'text/plain' }, 'Content-Type'],
    [{ host: 'other.example', origin: 'http://other.example', 'sec-fetch-site': 'same-origin' }, 'only to localhost'],
  ])('refuses a change with %j', async (headers, cause) => {
    expect(await post(open, 'admin/setBreaker', FORCE, headers)).toEqual({
      status: 403,
      text: expect.stringContaining(cause),
    });
    expect(await state()).toBe('closed');
  });

  test('names a misspelt field', async () => {
    expect(await post(open, 'admin/setBreaker', { stat: 'closed' })).toEqual({
      status: 400,
      text: expect.stringContaining('stat'),
    });
  });
});
