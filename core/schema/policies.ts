import { z } from 'zod';
import { quote } from '../error.js';
import { MAX_CHECKS } from '../input.js';
import { parseAddress, parseRange } from '../policy/address.js';
import { DIGEST, KEY_PARTS, listOf, type PolicyLimitSpec, type PolicySpec, USER } from '../policy/spec.js';
import type { RulesDocument } from '../rules.js';
import { choice, count, duration, fields, named } from './fields.js';

const MAX_HEADERS = 32;
const MAX_BAN_AFTER = 1_000_000;
const IS_DIGEST = /^sha256:[\da-f]{64}$/;
const HOW_TO_DIGEST = `${DIGEST} and the output of "printf %s KEY | sha256sum"`;

/** A list, which may be typed as its one item. */
function some<T extends z.ZodType>(item: T, least: number = 1): z.ZodType<z.output<T>[]> {
  const asList = (value: unknown): unknown[] => (value === null ? [] : listOf(value));
  const list = z.preprocess(asList, z.array(item).min(least, 'is empty'));
  return list.meta({ oneOrMore: true });
}

/** Tells editors of both forms of such a list. */
export function allowOneItem({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (!jsonSchema.oneOrMore) return;
  const { items, minItems } = jsonSchema;
  for (const name of ['oneOrMore', 'type', 'items', 'minItems']) delete jsonSchema[name];
  if (items) jsonSchema.anyOf = [items as z.core.JSONSchema.BaseSchema, { type: 'array', items, minItems }];
}

function text(
  what: string,
  valid: (text: string) => boolean,
  clean: (text: string) => string = String,
): z.ZodType<string> {
  const error = ({ input }: { input?: unknown }): string => `must be ${what}, not ${quote(input)}`;
  return z.preprocess(
    (value) => (typeof value === 'object' || value === undefined ? value : clean(String(value).trim())),
    z.string({ error }).refine(valid, { error }),
  );
}

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]{1,128}$/;
const lowerCase = (typed: string): string => typed.toLowerCase();
const source = fields({ header: text("a header's name", (name) => HEADER_NAME.test(name), lowerCase) });

const method = text(
  'one method, such as GET',
  (name) => /^[A-Z-]{1,32}$/.test(name),
  (name) => name.toUpperCase(),
);
const route = text(
  'a path such as /search, /users/:id or /files/*, where :id and * are whole segments',
  (path) => path.length <= 1024 && /^(\/(\*|:\w+|\{\w+\}|(?!:|\.\.?(\/|$))[^/*?#{}\\;]*))+$/.test(path),
);
const grpcMethod = text(
  'a gRPC method such as shop.Orders/Create, shop.Orders/* or *',
  (name) => /^(\*|[\w.]+\/(\w+|\*))$/.test(name),
  (name) => name.replace(/^\//, ''),
);
const headerValue = text("a header's value, or * for any", Boolean);

const match = fields({
  method: some(method).describe('GET also matches HEAD.').optional(),
  route: some(route).describe('Such as /search, /users/:id or /files/*.').optional(),
  header: named(z.string().regex(HEADER_NAME, "is not a header's name"), some(headerValue), MAX_HEADERS)
    .describe('Values by header name; * is any value.')
    .optional(),
  grpc: some(grpcMethod).describe('Such as shop.Orders/Create or shop.Orders/*.').optional(),
});

/** Its message leaves the entry out, which may be an API key. */
const entry = z.preprocess(
  (value) => {
    if (typeof value === 'string') return value.trim().replace(/^user: *|^sha256:.*/i, (s) => s.trim().toLowerCase());
    const { user, ...rest } = Object(value);
    return ['string', 'number'].includes(typeof user) && Object.keys(rest).length === 0 ? USER + user : value;
  },
  z
    .string('must be text')
    .refine(
      (typed) => typed.startsWith(USER) || IS_DIGEST.test(typed) || parseRange(typed) !== undefined,
      `must be an address, a CIDR range, ${USER}NAME, or for an API key ${HOW_TO_DIGEST}`,
    ),
);

const proxy = text('none, an address or a CIDR range', (typed) => typed === 'none' || !!parseRange(typed), lowerCase);

const limit = fields({
  rule: z.string('must be the name of a rule under limits').describe('A rate limit under `limits`.'),
  by: some(choice(KEY_PARTS)).describe('What the key is made of. Left out, all requests share one key.').optional(),
  match: match.describe("Narrows the policy's match for this limit.").optional(),
  status: count(400, 599).describe('Of a refusal. By default 429.').optional(),
  message: text('one line of up to 1000 characters', (line) => /^\P{Cc}{1,1000}$/u.test(line))
    .describe('The body of a refusal.')
    .optional(),
  ban: fields({ after: count(1, MAX_BAN_AFTER), within: duration(), for: duration() })
    .describe('Bans a key that this limit refuses `after` times `within` a period.')
    .optional(),
});

export const policySchema: z.ZodType<PolicySpec> = fields({
  match: match.describe('The requests that it applies to. By default all.').optional(),
  trustedProxies: some(proxy).describe('Whose X-Forwarded-For is believed: none, or CIDR ranges.').optional(),
  user: source.describe("Where the user's name is, if the application does not give it.").optional(),
  apiKey: source.describe('Where the API key is. By default X-API-Key.').optional(),
  allow: some(entry, 0).describe("Callers that skip this policy's limits.").optional(),
  deny: some(entry, 0).describe('Callers that are refused with 403.').optional(),
  limits: z.array(limit, 'must be a list, each item starting with "- rule:"').optional(),
});

type Fault = (path: string[], message: string) => void;

function checkProxies(
  { trustedProxies, allow, deny, limits = [] }: PolicySpec,
  fault: (message: string) => void,
): void {
  const proxies = listOf(trustedProxies);
  const needed =
    limits.some(({ by }) => listOf(by).includes('ip')) || [...listOf(allow), ...listOf(deny)].some(parseRange);
  if (needed && proxies.length === 0) {
    fault("is missing; a policy that reads the caller's address needs the CIDR ranges of its proxies, or none");
  }
  if (proxies.length > 1 && proxies.includes('none')) fault('has none beside a range');
}

/** `first` is the first limit that named the same rule. */
function limitFault(spec: PolicyLimitSpec, first: PolicyLimitSpec): [field: string, message: string] | undefined {
  const by = listOf(spec.by);
  if (new Set(by).size < by.length) return ['by', 'repeats a part'];
  if (spec.ban && by.every((part) => part === 'endpoint')) {
    return ['ban', 'would shut out every caller; it needs a limit by ip, user or apiKey'];
  }
  // Otherwise a user named like an address would spend that address's tokens.
  if (`${by}` !== `${listOf(first.by)}`) return ['by', `differs from another use of ${spec.rule}; write two rules`];
  if (JSON.stringify(spec.ban) === JSON.stringify(first.ban)) return undefined;
  return ['ban', `differs from another use of ${spec.rule}; write two rules`];
}

/** Finds what is wrong between the policies and the rules that they name. */
export function checkPolicies({ limits = {}, policies = {} }: RulesDocument, fault: Fault): void {
  const firsts = new Map<string, PolicyLimitSpec>();
  for (const [name, policy] of Object.entries(policies)) {
    checkProxies(policy, (message) => fault(['policies', name, 'trustedProxies'], message));
    if ((policy.limits?.length ?? 0) > MAX_CHECKS)
      fault(['policies', name, 'limits'], `has more than ${MAX_CHECKS} items`);
    for (const [index, spec] of (policy.limits ?? []).entries()) {
      const report = (field: string, message: string): void =>
        fault(['policies', name, 'limits', `${index}`, field], message);
      const rule = Object.hasOwn(limits, spec.rule) ? limits[spec.rule] : undefined;
      if (rule === undefined) report('rule', `names ${quote(spec.rule)}, which is not a rule under limits`);
      else if (rule.concurrency !== undefined)
        report('rule', `names ${spec.rule}, which limits concurrency, not a rate`);
      const found = limitFault(spec, firsts.get(spec.rule) ?? spec);
      if (found) report(...found);
      if (firsts.has(spec.rule)) continue;
      firsts.set(spec.rule, spec);
      const keys = Object.keys(rule?.overrides ?? {});
      if (`${spec.by}` === 'apiKey' && !keys.every((key) => IS_DIGEST.test(key))) {
        fault(['limits', spec.rule, 'overrides'], `must name each API key by ${HOW_TO_DIGEST}, in lower case`);
      }
      if (`${spec.by}` === 'ip' && !keys.every(isAddressKey)) {
        fault(['limits', spec.rule, 'overrides'], 'must name each caller as 192.0.2.1 or 2001:db8:0:100::/56 does');
      }
    }
  }
}

function isAddressKey(key: string): boolean {
  return parseAddress(key.replace(/\/56$/, ''))?.key === key;
}
