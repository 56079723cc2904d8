import { z } from 'zod';
import { parseRange } from '../../policies/address.js';
import { DIGEST, KEY_PARTS, listOf, type PolicySpec, TENANT_PARTS, USER } from '../../policies/spec.js';
import { choice, count, duration, fields, message, named, text } from './fields.js';
import { penalty } from './penalty.js';
import { priorityName } from './priorities.js';

const MAX_HEADERS = 32;
const MAX_BAN_AFTER = 1_000_000;
export const IS_DIGEST = /^sha256:[\da-f]{64}$/;
export const HOW_TO_DIGEST = `${DIGEST} and the output of "printf %s KEY | sha256sum"`;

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

const flow = {
  tenant: some(choice(TENANT_PARTS)).describe('Who shares a contended key evenly: each ip, user or apiKey.').optional(),
  priority: z
    .string('must be the name of a priority')
    .trim()
    .pipe(priorityName)
    .describe("One of the rule's `priorities`. By default the last.")
    .optional(),
};

const limit = fields({
  rule: z.string('must be the name of a rule under limits').describe('A rate limit under `limits`.'),
  by: some(choice(KEY_PARTS)).describe('What the key is made of. Left out, all requests share one key.').optional(),
  match: match.describe("Narrows the policy's match for this limit.").optional(),
  ...flow,
  status: count(400, 599).describe('Of a refusal. By default 429.').optional(),
  message: message().describe('The body of a refusal.').optional(),
  ban: penalty({ after: count(1, MAX_BAN_AFTER), within: duration() })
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
  ...flow,
  limits: z.array(limit, 'must be a list, each item starting with "- rule:"').optional(),
});
