import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../client/index.js';
import { startBrowser } from '../rig/browser.js';
import { button, card, openPage, shows } from '../rig/dashboard.js';
import { folderWith, users } from '../rig/envoy-config.js';
import { rulesFile, spawnNode, startEtcd, startRedis, until } from '../rig/servers.js';
import { accessFile, secretOf } from '../rig/teams.js';

const TEN = { limit: 10, per: '1h' };
const RULES = {
  limits: {
    ...Object.fromEntries(['login', 'slow', 'failing', 'shared', 'draft', 'old', 'team'].map((name) => [name, TEN])),
    quota: { limit: 10, resets: 'monthly', plans: { pro: { limit: 100 } } },
    provider: { limit: 5, per: '1m', priorities: { paid: '90%', batch: '10%' } },
  },
  breakers: { hosts: { consecutiveFailures: 1, openFor: '1h' } },
  policies: {
    site: { trustedProxies: 'none', limits: [{ rule: 'login', by: 'ip', ban: { after: 2, within: '1m', for: '1h' } }] },
  },
};
const TOKENS = { team: { edit: 'team*', read: 'login, hosts' }, viewer: { read: 'team*' } };

const [browser, etcd, redis] = await Promise.all([startBrowser(), startEtcd(), startRedis()]);
const node = await spawnNode(
  ...['--rules', rulesFile(RULES), '--etcd', etcd.url, '--envoy-config', folderWith(users(5))],
  ...['--redis', redis.url, '--store-timeout', '20s'],
  ...['--access', accessFile(TOKENS), '--admin-token', secretOf('admin')],
);

afterAll(() => Promise.all([browser.close(), node.stop(), etcd.stop(), redis.stop()]));

async function post(path, body = {}) {
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${secretOf('admin')}` };
  const response = await fetch(`http://${node.http}/${path}`, { method: 'POST', headers, body: JSON.stringify(body) });
  expect(response.status, await response.clone().text()).toBe(200);
  return response.json();
}

const admin = (name, body?) => post(`v1/admin/${name}`, body);
const limits = async () => JSON.parse((await admin('getRules')).rules).limits;
const banned = async (search) => (await admin('listBans', { search })).bans.map(({ key }) => key);
const ban = (...keys) => post('v1/report', { strikes: keys.map((key) => ({ rule: 'login', key, count: 5 })) });

async function setLimit(name, limit) {
  const { version: ifVersion } = await admin('getRules');
  const text = JSON.stringify({ ...TEN, limit });
  return (await admin('editRule', { section: 'limits', name, text, ifVersion })).result.version;
}

async function visit(token = 'admin') {
  const page = await openPage(browser, node.http, { viewport: { width: 1280, height: 900 } });
  await page.addInitScript((secret) => sessionStorage.setItem('weir-admin-token', secret), secretOf(token));
  await page.goto(`http://${node.http}/`);
  return page;
}

const yaml = (page) => page.getByLabel(/as YAML/);
const dialog = (page) => page.getByRole('dialog');
const says = (page, text, role = 'status') => page.getByRole(role).filter({ hasText: text }).waitFor();

/** The page's calls of one method from now on. */
function callsOf(page, name) {
  const bodies = [];
  page.on('request', (each) => each.url().endsWith(`/${name}`) && bodies.push(each.postDataJSON()));
  return bodies;
}

/** Keeps the page's next call of a method from the node, until the function that it gives is called. */
async function delay(page, name) {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route(`**/${name}`, (route) => released.then(() => route.continue()), { times: 1 });
  return release;
}

async function edit(page, name) {
  await button(card(page, 'Rules'), 'All').click();
  await card(page, 'Rules').getByLabel('Find a rule').fill(name);
  await button(page, `Edit limits ${name}`).click();
}

async function inspect(page, rule, key) {
  await page.getByLabel('Rule', { exact: true }).selectOption(rule);
  await page.getByLabel('Key', { exact: true }).fill(key);
  await button(page, 'Inspect').click();
}

describe('rules', () => {
  test('one is added and removed, but not by an empty text or by Enter twice', async () => {
    const page = await visit();
    await button(page, 'Add a rule').click();
    await page.getByLabel('Name').fill('old');
    await page.keyboard.press('Enter');
    await says(page, 'limits.old exists already', 'alert');
    await page.getByLabel('Name').fill('fresh');
    await page.keyboard.press('Enter');
    await button(page, 'Save').click();
    await says(page, /Saved limits.fresh, as version \d+/);
    expect((await limits()).fresh).toEqual({ limit: 100, per: '1m' });

    await edit(page, 'fresh');
    const edits = callsOf(page, 'editRule');
    await yaml(page).fill('# limit: 100');
    await button(page, 'Save').click();
    await says(page, 'the text sets no field', 'alert');
    await button(page, 'Remove').press('Enter');
    await page.keyboard.press('Enter');
    await button(page, 'Remove').click();
    expect(edits).toEqual([]);
    await button(page, 'Remove it').click();
    await says(page, 'Removed limits.fresh');
    expect(await limits()).not.toHaveProperty('fresh');
  });

  test('a version shows its difference and its rules, and a roll-back undoes only what it has shown', async () => {
    const [first, second] = [await setLimit('old', 11), await setLimit('old', 12)];
    const page = await visit();
    await button(page, `See version ${first}`).click();
    await shows(card(page, 'Difference'), /limits.old.limit\s+− 10\s+\+ 11/);
    await button(page, 'Its rules').click();
    await shows(dialog(page), /old:\s+limit: 11/);
    await button(page, 'Roll back').click();
    await shows(card(page, 'Difference'), /limits.old.limit\s+− 12\s+\+ 11/);

    const release = await delay(page, 'rollBackRules');
    await button(page, `Roll back to version ${first}`).click();
    await setLimit('added', 1);
    release();
    await says(page, `this edit was made for version ${second}`, 'alert');
    await button(page, 'Compare again').click();
    await shows(card(page, 'Difference'), /limits.added\s+− limit: 1/);
    await button(page, `Roll back to version ${first}`).click();
    await says(page, `Rolled 2 rules back to version ${first}`);
    expect(await limits()).toEqual({ ...RULES.limits, old: { ...TEN, limit: 11 } });
  });

  test("Enter again does not save over a colleague's edit, nor over their next", async () => {
    const page = await visit();
    await edit(page, 'shared');
    await yaml(page).fill('limit: 30\nper: 1h');
    for (const [theirs, label] of [
      [20, 'Save'],
      [21, 'Save over it'],
    ] as const) {
      await setLimit('shared', theirs);
      await button(page, label).press('Enter');
      await shows(card(page, 'In force now'), `limit: ${theirs}`);
      await says(page, 'Not saved', 'alert');
      await page.keyboard.press('Enter');
      expect(await page.getByRole('status').count()).toBe(0);
      expect((await limits()).shared.limit).toBe(theirs);
    }
    await button(page, 'Save over it').click();
    await says(page, 'Saved limits.shared');
    expect((await limits()).shared.limit).toBe(30);
  });

  test('what is typed during a slow save is kept, and saves without a conflict', async () => {
    const page = await visit();
    await edit(page, 'slow');
    await yaml(page).fill('{ limit: 30, per: 1h }');
    const release = await delay(page, 'editRule');
    await button(page, 'Save').click();
    await yaml(page).fill('{ limit: 31, per: 1h }');
    release();
    await says(page, 'What you typed since is not saved yet');
    expect([await yaml(page).inputValue(), (await limits()).slow.limit]).toEqual(['{ limit: 31, per: 1h }', 30]);
    await setLimit('old', 13);
    await button(page, 'Save').click();
    await dialog(page).waitFor({ state: 'detached' });
    expect((await limits()).slow.limit).toBe(31);
  });

  test('a save that ends after its dialog closed closes no other, and if it fails the page says so', async () => {
    const page = await visit();
    for (const [per, outcome, role] of [
      ['2h', 'Saved limits.failing', 'status'],
      ['soon', /Not saved: limits.failing.*per/, 'alert'],
    ] as const) {
      await edit(page, 'failing');
      await yaml(page).fill(`limit: 30\nper: ${per}`);
      const release = await delay(page, 'editRule');
      await button(page, 'Save').click();
      await page.keyboard.press('Escape');
      await edit(page, 'old');
      release();
      await says(dialog(page), outcome, role);
      await shows(dialog(page), 'Edit limits.old');
      await page.keyboard.press('Escape');
      await dialog(page).waitFor({ state: 'detached' });
    }
    await says(page, 'Not saved: limits.failing', 'alert');
  });

  test('a reopened draft is marked, beside the rule in force, until it is discarded', async () => {
    const page = await visit();
    await edit(page, 'draft');
    await yaml(page).fill('limit: 99\nper: 1h');
    await page.keyboard.press('Escape');
    await edit(page, 'draft');
    await shows(dialog(page), 'Your unsaved draft. It is not in force.');
    await shows(card(page, 'In force now'), 'limit: 10');
    await button(page, 'Discard').click();
    await edit(page, 'draft');
    expect(await yaml(page).inputValue()).toBe('limit: 10\nper: 1h\n');
    expect(await dialog(page).innerText()).not.toContain('unsaved');
  });
});

describe('the inspector', () => {
  test("sets a tenant's plan and override, removes it, and resets the key", async () => {
    const id = { rule: 'quota', key: 'acme' };
    await post('v1/acquire', { checks: [{ ...id, cost: 7 }] });
    const page = await visit();
    await inspect(page, 'quota', 'acme');
    await button(page, 'Set plan or override').click();
    await page.getByLabel('Plan').selectOption('pro');
    await button(page, 'Save').click();
    await says(page, 'Saved the override of "acme" under quota');
    await shows(dialog(page), /Remaining\s+93 of 100.*Used\s+7.*plan pro/s);

    await button(page, 'Edit override').click();
    await yaml(page).fill(`${await yaml(page).inputValue()}limit: 500`);
    await setLimit('old', 14);
    await button(page, 'Save').click();
    await shows(dialog(page), /Override\s+500/);
    expect((await limits()).quota.overrides).toEqual({ acme: { plan: 'pro', limit: 500 } });

    await button(page, 'Edit override').click();
    await button(page, 'Remove').click();
    await button(page, 'Remove it').click();
    await button(page, 'Reset key').click();
    await button(page, 'Reset it').click();
    await says(page, 'Reset "acme" under quota, which had used 7.');
    expect(await admin('inspectKey', id)).toMatchObject({ used: 0, limit: 10, overridden: false });
  });

  test('shows a ban and a pause, and lifts only the one that is chosen', async () => {
    const id = { rule: 'login', key: '192.0.2.9' };
    await ban(id.key);
    await admin('pauseKey', { ...id, ms: 3_600_000 });
    const page = await visit();
    await inspect(page, id.rule, id.key);
    await shows(dialog(page), /Banned.*left.*Paused.*left/s);
    await button(dialog(page), `Lift the pause on ${id.key}`).click();
    await says(page, `Lifted the pause on "${id.key}" under login`);
    expect((await admin('listBans', { search: id.key })).bans.map(({ paused }) => paused)).toEqual([undefined]);
  });

  test('shows the shares and the queue of a contended key', async () => {
    const weir = await connect(node.address, { token: secretOf('admin'), deadlineMs: 20_000 });
    onTestFinished(() => weir.close());
    await weir.acquire('provider', 'model', { cost: 5, tenant: 'acme', priority: 'paid' });
    for (const [tenant, priority] of [
      ['acme', 'paid'],
      ['acme', 'paid'],
      ['lab', 'batch'],
    ]) {
      weir.acquire('provider', 'model', { cost: 5, tenant, priority, maxWaitMs: 600_000 }).catch(() => {});
    }
    const page = await visit();
    await inspect(page, 'provider', 'model');
    await shows(card(page, 'Shares and queue'), /2 tenants.*3 calls, for 15 tokens.*lab batch.*\s1\s+acme paid.*\s2$/s);
  });

  test("takes and shows Envoy's keys as they were sent", async () => {
    await post('json', { domain: 'shop', descriptors: [{ entries: [{ key: 'user', value: 'alice' }] }] });
    const page = await visit();
    await inspect(page, '@envoy/shop/user', 'alice');
    await shows(dialog(page), /user=alice.*Remaining\s+4 of 5/s);
    expect(await dialog(page).innerText()).not.toMatch(/5:alice|Set override/);
  });
});

test("a keyed breaker's row counts its open keys, and a reset says that it covers them all", async () => {
  const outcomes = ['a', 'b', 'c'].map((key) => ({ breaker: { name: 'hosts', key }, failures: 5, streak: 5 }));
  await post('v1/report', { outcomes });
  const page = await visit();
  await shows(card(page, 'Breakers'), /hosts\s+3 keys open\s+Counted for each key/);
  await button(page, 'Force breaker hosts').dblclick();
  await shows(dialog(page), 'Each choice covers all its keys, of which 3 are open.');
  await button(page, 'Reset').click();
  await says(page, 'Breaker hosts was reset, for all its keys.');
  expect(new Set((await admin('listBreakers')).breakers.map(({ state }) => state))).toEqual(new Set(['closed']));
});

test("a denied sender's row leads to its policy", async () => {
  await post('v1/report', { usage: [{ rule: 'site', refused: 1e6, keys: [{ key: 'user:eve', refused: 1e6 }] }] });
  const page = await visit();
  await button(page, 'Hour').click();
  await button(card(page, 'Overview'), 'user:eve').click();
  await shows(dialog(page), 'refuses the senders on its deny list');
  await button(page, 'Edit the policy').click();
  expect(await yaml(page).inputValue()).toContain('trustedProxies');
});

test('a team is shown its own rules, and offered only what it may do', async () => {
  await ban('192.0.2.20');
  const [own, others] = [await setLimit('team', 11), await setLimit('old', 15)];
  const page = await visit('team');
  await shows(card(page, 'Bans'), '192.0.2.20');
  await shows(card(page, 'Breakers'), 'hosts');
  expect(await page.getByRole('button', { name: /^(Lift|Force|Edit \w+ (login|hosts))/ }).count()).toBe(0);
  expect(await page.locator('main').innerText()).not.toMatch(/quota|provider|limits\.old/);
  await button(page, 'Inspect 192.0.2.20').click();
  await shows(dialog(page), 'Banned');
  expect(await dialog(page).getByRole('button').allInnerTexts()).toEqual(['Close']);
  await page.keyboard.press('Escape');

  await button(page, 'Add a rule').click();
  await page.getByLabel('Name').fill('mine');
  await page.keyboard.press('Enter');
  await says(page, 'Your token may edit only team*.', 'alert');
  await page.keyboard.press('Escape');

  await button(page, 'See version 1').click();
  await button(page, 'Roll back').click();
  await shows(card(page, 'Difference'), /^limits.team.limit\s+− 11\s+\+ 10$/);
  await button(page, 'Roll back to version 1').click();
  await says(page, `Rolled 1 rule back to version 1, as version ${others + 1}`);
  expect(await limits()).toMatchObject({ team: TEN, old: { limit: 15 } });

  const viewer = await visit('viewer');
  await button(viewer, `See version ${own}`).click();
  await shows(card(viewer, 'Difference'), 'limits.team.limit');
  expect(await viewer.getByRole('button', { name: /^(Add|Edit|Roll)/ }).count()).toBe(0);
});

describe('bans', () => {
  async function find(page, search, first) {
    await page.getByLabel('Find a ban').fill(search);
    await shows(card(page, 'Bans').getByRole('listitem').first(), first);
  }

  test('any of 2,000 is reached, a page at a time, and long keys are told apart', async () => {
    const long = ['one', 'two'].map((part) => `long/${'a'.repeat(50)}/${part}/${'z'.repeat(50)}`);
    await ban(...long);
    for (const from of [1000, 2000]) await ban(...Array.from({ length: 1000 }, (_, i) => `user${from + i}`));
    const page = await visit();
    await find(page, 'USER', 'user1000');
    await button(page, 'Next bans').click();
    await shows(card(page, 'Bans'), /9–16 of 2,000.*user1008/s);
    await find(page, 'login 2999', 'user2999');
    await find(page, 'long/', /^long.*….*one.*….*z/);
    await shows(card(page, 'Bans').getByRole('listitem').last(), /….*two.*…/);
  });

  test('two clicks lift one ban, however far apart, and the rows keep their places', async () => {
    const page = await visit();
    const lifts = callsOf(page, 'liftBan');
    await find(page, 'user11', 'user1100');
    const lift = button(page, 'Lift the ban on user1100');
    await lift.dblclick();
    await says(page, 'Lifted the ban on "user1100" under login.');
    await ban('user11');
    await page.locator('li.gone').waitFor();
    await shows(card(page, 'Bans'), 'of 100');
    await page.mouse.down();
    await page.mouse.up();
    await page.keyboard.press('Enter');
    await shows(card(page, 'Bans').getByRole('listitem').first(), 'user1100');
    expect(lifts.map(({ key }) => key)).toEqual(['user1100']);
  });

  test('a click on a button that has slid under the pointer does nothing, and says so', async () => {
    const page = await visit();
    await find(page, 'user12', 'user1200');
    await button(page, 'Lift the ban on user1201').hover();
    const { height } = await card(page, 'Bans').getByRole('listitem').first().boundingBox();
    // As when a banner comes. The browser's own way of keeping the place is turned off.
    await page.evaluate(`document.body.style.overflowAnchor = 'none'; document.body.style.paddingTop = '${height}px'`);
    await page.mouse.down();
    await page.mouse.up();
    await says(page, 'Nothing was done');
    expect(await banned('user120')).toHaveLength(10);
  });

  test('a lift that etcd did not store is a failure', async () => {
    const page = await visit();
    await find(page, 'user1300', 'user1300');
    await etcd.stop();
    await until('the node knows', async () => (await admin('getStatus')).nodes[0].etcd === 'down');
    await button(page, 'Lift the ban on user1300').press('Enter');
    await says(page, /Not fully lifted: the ban on "user1300".*did not store/, 'alert');
  });
});
