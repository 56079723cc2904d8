// What the token in use may change, so that the page offers nothing else. The node checks each call all the same.
import { matchesAny } from '../../../core/text/pattern.js';
import type { GetStatusResponse } from '../../../proto/gen/weir/v1/admin.js';

/** Nodes and `system` are an admin's alone. */
export function isAdmin({ token }: GetStatusResponse): boolean {
  return token === undefined;
}

/** `name` is that of a limit, a breaker or a policy. */
export function mayEdit({ token }: GetStatusResponse, name: string): boolean {
  return token === undefined || (name !== '' && matchesAny(token.edit, name));
}

export function mayEditSome({ token }: GetStatusResponse): boolean {
  return token === undefined || token.edit.length > 0;
}
