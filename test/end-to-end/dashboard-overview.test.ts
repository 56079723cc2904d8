// The front page: trouble first, time ranges, and figures that are not current.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startBrowser } from '../rig/browser.js';
import { Authority } from '../rig/certificates.js';
import { button, card, openPage, shows } from '../rig/dashboard.js';
import { rulesFile, spawnNode } from '../rig/servers.js';

const MINUTE = 60_000;
const WIDE = { limit: 1e6, per: '1s' };
const BUSY = Array.from({ length: 27 }, (_, i) => `busy${i}`);
const RULES = {
  limits: {
    ...Object.fromEntries([...BUSY, 'api'].map((name) => [name, WIDE])),
    trial: { limit: 1, per: '1h', shadow: true },
    zone: { limit: 1, per: '1h' },
  },
  breakers: { payments: { consecutiveFailures: 1, openFor: '1h' } },
  policies: {
    site: { trustedProxies: 'none', limits: [{ rule: 'zone', by: 'ip', ban: { after: 2, within: '1m', for: '1h' } }] },
  },
};

const [browser, node] = await Promise.all([startBrowser(), spawnNode('--rules', rulesFile(RULES))]);
afterAll(() => Promise.all([browser.close(), node.stop()]));

async function post(path, body) {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(`http://${node.http}/v1/${path}`, {
    method: 'POST',
    headers,
    body: JSON.stringify(body),
  });
  expect(response.status, await response.clone().text()).toBe(200);
}

async function visit(query = '', options = {}, at = node) {
  const page = await openPage(browser, at.http, { timezoneId: 'UTC', locale: 'en-GB', ...options });
  await page.goto(`http://${at.http}/${query}`);
  return page;
}

/** As a client reports what it decided, `ageMs` ago. */
function usage(rule, keys, ageMs = 0) {
  const total = (column) => keys.reduce((sum, each) => sum + (each[column] ?? 0), 0);
  return { rule, allowed: total('allowed'), refused: total('refused'), shadowed: total('shadowed'), keys, ageMs };
}

const clock = (ms) => new Date(ms).toISOString().slice(11, 16);
const query = (page) => new URL(page.url()).search;
const picked = (page) => page.getByRole('navigation').getByRole('button', { pressed: true });

describe('twenty minutes after a tenant was refused', () => {
  // Early in a minute, so that a slow report falls in the same one.
  const then = Math.floor(Date.now() / MINUTE - 20) * MINUTE + 10_000;
  const named = new RegExp(
    `api refused 2,400 \\(80%\\) from .*${clock(then)} to .*${clock(then + MINUTE)}: acme\\s2,400`,
  );

  beforeAll(async () => {
    const others = Array.from({ length: 12 }, (_, i) => ({ key: `tenant${i}`, allowed: 25 }));
    await post('report', {
      usage: [
        usage('api', [{ key: 'acme', allowed: 300, refused: 2400 }, ...others], Date.now() - then),
        usage('trial', [{ key: 'globex', allowed: 900, shadowed: 700 }], 40 * MINUTE),
      ],
      strikes: Array.from({ length: 12 }, (_, i) => ({ rule: 'zone', key: `192.0.2.${i}`, count: 5 })),
    });
    await post('admin/setBreaker', { breaker: { name: 'payments' }, state: 'forced-closed' });
  });

  test('the live page says who and when, and leads to that minute and back', async () => {
    const page = await visit();
    await shows(card(page, 'Overview'), named);
    await shows(card(page, 'Overview'), 'Earlier in the last hour');
    await card(page, 'Overview').getByRole('link').click();
    expect(query(page)).toContain(`${clock(then)}Z&until=`);
    await shows(card(page, 'api'), /600 allowed\s+2,400 refused/);
    await shows(card(page, 'Keys'), /acme\s+api\s+2,400/);
    await shows(card(page, 'Overview'), /Allowed\s+600\s+Refused\s+2,400 80%/);
    await shows(picked(page), 'Custom');

    await page.goBack();
    await shows(picked(page), 'Live');
    await shows(card(page, 'api'), '0/s refused');
  });

  test.each(['Hour', 'Day', 'Month'])('the %s has counts and no rates, also after a reload', async (name) => {
    const page = await visit();
    await button(page, name).click();
    await page.reload();
    await shows(picked(page), name);
    await shows(card(page, 'Overview'), /api refused 2,400 .*: acme\s2,400/);
    expect(await page.locator('main').innerText()).not.toMatch(/\d\/s/);
  });

  test('a shadow rule tells who would have been refused, and how often', async () => {
    const page = await visit('?since=1h');
    await shows(card(page, 'Overview'), /trial would have refused 700 \(78%\) from .*: globex\s700/);
    await shows(card(page, 'trial'), /900 allowed\s+700 would be refused.*Would refuse globex\s700/s);
    await button(page, 'Shadow').click();
    await shows(card(page, 'Keys'), /globex\s+trial\s+700/);
  });

  test('keys and events are paged and searched, and events are marked with their author', async () => {
    const page = await visit('?since=1h');
    await button(page, 'Busiest').click();
    await button(page, 'Next keys').click();
    await shows(card(page, 'Keys'), '9–14 of 14');
    await card(page, 'Keys').getByRole('searchbox').fill('TENANT11');
    await shows(card(page, 'Keys'), /1 key\s+tenant11\s+api\s+25/);

    await button(page, 'Next events').click();
    await shows(card(page, 'Events'), /9–1\d of 1\d/);
    await card(page, 'Events').getByRole('searchbox').fill('payments');
    await shows(card(page, 'Events'), /1 event.*breaker payments forced-closed.*by \S+/s);
    await card(page, 'Overview')
      .getByRole('img', { name: /payments forced-closed.* by / })
      .waitFor();
    expect(
      await card(page, 'api')
        .getByRole('img', { name: /payments|banned/ })
        .count(),
    ).toBe(0);
  });

  test('dragging across a chart, or typing two times, chooses a range', async () => {
    const page = await visit('?since=1h');
    await shows(card(page, 'Overview'), /Allowed\s+1,500\s/);
    const { x, y, width } = await card(page, 'api').locator('.u-over').boundingBox();
    await page.mouse.move(x + width * 0.5, y + 20);
    await page.mouse.down();
    await page.mouse.move(x + width * 0.85, y + 20, { steps: 3 });
    await page.mouse.up();
    await shows(card(page, 'Overview'), /Allowed\s+600\s/);
    await shows(card(page, 'Overview'), named);

    await button(page, 'Custom').click();
    const field = (ms) => new Date(ms).toISOString().slice(0, 16);
    await page.getByLabel('To', { exact: true }).fill(field(then - 30 * MINUTE));
    await shows(page.getByRole('alert'), 'it must begin before it ends');
    await page.getByLabel('From', { exact: true }).fill(field(then - 35 * MINUTE));
    await button(page, 'Show').click();
    expect(query(page)).toBe(`?since=${field(then - 35 * MINUTE)}Z&until=${field(then - 30 * MINUTE)}Z`);
    await shows(card(page, 'Overview'), 'Nothing was refused');
  });

  test('on a phone, nothing is wider than the screen', async () => {
    const page = await visit('?since=1d', { viewport: { width: 360, height: 800 } });
    await shows(card(page, 'Events'), 'payments');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });
});

test('a range that is bad, or that history does not reach, is said to be', async () => {
  const page = await visit();
  for (const [bad, role, cause] of [
    [
      '?since=<b>soon',
      'alert',
      'since must be a duration such as 20m, or a time such as 2026-03-01T14:30Z, not "<b>soon"',
    ],
    ['?since=2026-02-30', 'alert', 'not "2026-02-30"'],
    ['?since=1h&until=2h', 'alert', 'since must be before until'],
    ['?from=1h', 'alert', 'it takes since and until, not "from"'],
    ['?since=90 days', 'note', /History is kept for \w+, so it does not reach back before/],
    ['?since=2020-01-01&until=2020-01-02T10:00+02:00', 'note', 'does not reach back to this range'],
    ['?since=2999-01-01&until=2999-01-02', 'note', 'This range has not begun'],
  ]) {
    await page.goto(`http://${node.http}/${bad}`);
    await shows(page.getByRole(role), cause);
  }
});

test('of 30 rules, the one that refuses has the first chart, and the others can be found', async () => {
  const page = await visit();
  const traffic = BUSY.map((rule) => usage(rule, [{ key: 'whale', allowed: 1000 }]));
  const timer = setInterval(
    () => post('report', { usage: [...traffic, usage('zone', [{ key: 'initech', refused: 2 }])] }),
    250,
  );
  onTestFinished(() => clearInterval(timer));
  await shows(card(page, 'Overview'), /1 rule is refusing calls\s+zone refuses 100% of its calls: initech/);
  await shows(page.locator('.limits h2').first(), 'zone');
  await shows(card(page, 'Keys').getByRole('listitem'), 'initech');
  await page.getByLabel('Find a limit').fill('busy26');
  await shows(card(page, 'busy26'), /[1-9][\d,]*\/s allowed/);
});

test('a search reaches the keys beyond the heaviest 100, and paging the events beyond the first 200', async () => {
  const keys = Array.from({ length: 130 }, (_, i) => ({ key: `guest${i}`, allowed: 5000 - i }));
  await post('report', {
    usage: [usage('busy0', keys)],
    strikes: Array.from({ length: 230 }, (_, i) => ({ rule: 'zone', key: `198.51.100.${i}`, count: 5 })),
  });
  const page = await visit('?since=1h');
  await button(page, 'Busiest').click();
  await card(page, 'Keys').getByRole('searchbox').fill('busy0 guest129');
  await shows(card(page, 'Keys'), /1 key\s+guest129\s+busy0\s+4,871/);

  await shows(card(page, 'Events'), /1–8 of 24\d/);
  for (let i = 0; i < 26; i++) await button(page, 'Next events').dispatchEvent('click');
  await shows(card(page, 'Events'), /209–216 of 24\d.*198\.51\.100\./s);
  await card(page, 'Events').getByRole('searchbox').fill('198.51.100.229 banned');
  await shows(card(page, 'Events'), /1 event.*ban zone 198\.51\.100\.229 banned/s);
});

test('when its node hangs, the page and the inspector look stale before any call has failed', async () => {
  const page = await visit();
  await button(page, 'Inspect').click();
  await shows(page.getByRole('dialog'), 'Remaining');
  await shows(page.locator('.freshness'), 'Connected');
  const firstSight = page.evaluate(`new Promise((resolve) => new MutationObserver(() => {
    const [alert, figures] = ['.page > [role=alert]', 'dialog .figures'].map((each) => document.querySelector(each));
    const grey = (element) => Boolean(element) && (getComputedStyle(element).filter !== 'none' || grey(element.parentElement));
    if (alert) resolve([alert.innerText, grey(figures), grey(document.querySelector('.overview'))]);
  }).observe(document.body, { subtree: true, childList: true }))`);
  await page.title();
  node.signal('SIGSTOP');
  onTestFinished(() => node.signal('SIGCONT'));
  expect(await firstSight).toEqual([expect.stringContaining('This node is not answering'), true, true]);
  await shows(page.locator('.freshness'), 'As of');
  await shows(page.getByRole('dialog'), /Not live.\s+This is as of/);
  node.signal('SIGCONT');
  await shows(page.locator('.freshness'), 'Connected');
  expect(await page.getByRole('dialog').innerText()).not.toContain('Not live');
});

test('over TLS, an admin signs in, sees traffic, edits a rule, and is told that history is off', async () => {
  const { cert, key } = new Authority('dashboard').issue();
  const token = 'admin-token-of-the-test';
  const rules = rulesFile({ limits: { api: WIDE } });
  const secure = await spawnNode(
    '--rules',
    rules,
    '--tls-cert',
    cert,
    '--tls-key',
    key,
    '--admin-token',
    token,
    '--history',
    'off',
  );
  onTestFinished(() => secure.stop());
  const page = await openPage(browser, secure.http, { ignoreHTTPSErrors: true });
  const answer = await page.goto(`https://${secure.http}/?since=1d`);
  expect((await answer.securityDetails()).issuer).toBe('dashboard');
  await page.getByLabel('Admin token').fill(token);
  await page.keyboard.press('Enter');
  await shows(page.getByRole('note'), 'History is turned off');
  expect(await card(page, 'Overview').count()).toBe(0);

  await button(page, 'Live').click();
  await shows(card(page, 'Overview'), 'No calls in the last two minutes');
  const data = { checks: [{ rule: 'api', key: 'alice' }] };
  await page.request.post(`https://${secure.http}/v1/acquire`, { data, headers: { authorization: `Bearer ${token}` } });
  await shows(card(page, 'Overview'), 'Nothing is being refused');
  await button(page, 'Edit limit api').click();
  await page.getByLabel(/as YAML/).fill('limit: 77\nper: 1h');
  await button(page, 'Save').click();
  await shows(card(page, 'api'), '77 per 1h');
});
