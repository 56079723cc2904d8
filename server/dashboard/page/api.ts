import { WeirError } from '../../../core/error.js';
import type { AdminServiceService } from '../../../proto/gen/weir/v1/admin.js';

type Service = typeof AdminServiceService;
type Request<Name extends keyof Service> = ReturnType<Service[Name]['requestDeserialize']>;
type Response<Name extends keyof Service> = ReturnType<Service[Name]['responseDeserialize']>;

const TOKEN = 'weir-admin-token';
const READ_TIMEOUT_MS = 5000;
export const CHANGE_TIMEOUT_MS = 20_000;

/** Unlike a cookie, this is bound to the port, ends with the tab, and is sent only by this page's own code. */
export const session = {
  token: (): string | null => sessionStorage.getItem(TOKEN),
  signIn: (token: string): void => sessionStorage.setItem(TOKEN, token),
  signOut: (): void => sessionStorage.removeItem(TOKEN),
};

/** Calls AdminService on the node that served the page. Rejects with a WeirError, `closed` if no node answered. */
export async function call<Name extends keyof Service>(
  name: Name,
  request: Partial<Request<Name>> = {},
  timeoutMs: number = READ_TIMEOUT_MS,
): Promise<Response<Name>> {
  const token = session.token();
  const unanswered = (): never => {
    throw new WeirError('closed', 'the node did not answer');
  };
  const response = await fetch(`v1/admin/${name}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(token && { 'weir-authorization': `Bearer ${token}` }) },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(unanswered);
  const text = await response.text().catch(unanswered);
  if (response.headers.get('content-type')?.startsWith('application/json')) {
    const body = JSON.parse(text);
    if (response.ok) return body;
    throw new WeirError(body.code, body.message);
  }
  if (response.headers.has('www-authenticate')) throw new WeirError('unauthenticated', text.trim());
  throw response.status === 403
    ? new WeirError('permission-denied', text.trim())
    : new WeirError('closed', `HTTP ${response.status}`);
}

/** As `call`, with the time that a change may need. */
export function change<Name extends keyof Service>(
  name: Name,
  request: Partial<Request<Name>>,
): Promise<Response<Name>> {
  return call(name, request, CHANGE_TIMEOUT_MS);
}
