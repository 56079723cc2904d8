import type { KeyUsage, ListUsageRequest } from '../../proto/gen/weir/v1/admin.js';
import type { AdminClient } from './admin.js';

/** Every page, each from the next of `admins`. `between` runs after each but the last. */
export async function listUsage(
  admins: readonly AdminClient[],
  request: Partial<ListUsageRequest>,
  between?: (page: number) => unknown,
): Promise<KeyUsage[]> {
  const all: KeyUsage[] = [];
  for (let page = 0, pageToken = ''; ; page++) {
    const { usage, nextPageToken } = await admins[page % admins.length]!.call('listUsage', { ...request, pageToken });
    if (request.pageSize && usage.length > request.pageSize) throw new Error(`a page has ${usage.length} keys`);
    all.push(...usage);
    if (nextPageToken === '') return all.sort((a, b) => (a.key < b.key ? -1 : 1));
    pageToken = nextPageToken;
    await between?.(page);
  }
}
