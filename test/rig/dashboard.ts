import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';

/** Opens a page for one test, which fails if the page throws, breaks its content policy or asks anything of another host. */
export async function openPage(browser: Browser, host: string, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await browser.newPage(options);
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on('request', (each) => new URL(each.url()).host === host || faults.push(each.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  return page;
}

export function card(page: Page, name: string): Locator {
  return page.getByRole('region', { name, exact: true });
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole('button', { name, exact: true });
}

export function shows(locator: Locator, text: string | RegExp): Promise<void> {
  return expect.poll(() => locator.innerText(), { timeout: 30_000 }).toMatch(text);
}
