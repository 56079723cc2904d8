import { z } from 'zod';
import { quote, WeirError } from '../../error.js';
import type { RulesDocument } from '../rules.js';
import { breakerSchema } from './breakers.js';
import { type Fault, fields, named, ruleName } from './fields.js';
import { ruleSchema } from './limits.js';
import { allowOneItem, policySchema } from './policies.js';
import { checkPolicies } from './policy-checks.js';
import { checkIdlePriorities } from './policy-flows.js';
import { checkNamedRules } from './protection.js';
import { systemSchema } from './system.js';

const MAX_RULES = 100_000;
const MAX_POLICIES = 1000;
const MAX_FAULTS_SHOWN = 20;

const sectionsSchema: z.ZodType<RulesDocument> = fields({
  limits: named(ruleName, ruleSchema, MAX_RULES).describe('Rate limits, by rule name.').optional(),
  breakers: named(ruleName, breakerSchema, MAX_RULES).describe('What protects calls to each dependency.').optional(),
  system: systemSchema.describe('When each client sheds its own inbound calls.').optional(),
  policies: named(ruleName, policySchema, MAX_POLICIES).describe('The limits on inbound requests.').optional(),
});

/** Finds what is wrong between rules, and so perhaps between the files of a folder. */
export function checkReferences(document: RulesDocument, fault: Fault): void {
  checkNamedRules(document, fault);
  checkPolicies(document, fault);
  checkIdlePriorities(document, fault);
}

function sectionsWith(check: (document: RulesDocument, fault: Fault) => void): z.ZodType<RulesDocument> {
  return sectionsSchema.superRefine((document, context) => {
    if (context.issues.length > 0) return;
    check(document, (path, message) => context.addIssue({ code: 'custom', path, message }));
  });
}

const documentSchema: z.ZodType<RulesDocument> = sectionsWith(checkReferences);
const excerptSchema: z.ZodType<RulesDocument> = sectionsWith(checkPolicies);

/** As `checkRules`, for one limit and the parts of the policies that name it. */
export function checkExcerpt(input: unknown, locate: (path: string[]) => string = () => ''): RulesDocument {
  return checkAgainst(excerptSchema, input, locate);
}

/** As `checkRules`, without `checkReferences`. */
export function checkSections(input: unknown, locate: (path: string[]) => string = () => ''): RulesDocument {
  return checkAgainst(sectionsSchema, input, locate);
}

/**
 * Checks rules from a user and returns their clean form.
 * `locate` gives the text that leads the message about a path, such as a file and line.
 */
export function checkRules(input: unknown, locate: (path: string[]) => string = () => ''): RulesDocument {
  // A promise that was not awaited, a URL or a Map has no fields, and would pass for empty rules.
  const kind = Object.prototype.toString.call(input).slice('[object '.length, -1);
  if (typeof input === 'object' && !['Object', 'Module', 'Array', 'Null'].includes(kind))
    throw new WeirError('invalid-rules', `the rules must be a plain object, not a ${kind}`);
  return checkAgainst(documentSchema, input, locate);
}

/** As `checkRules`, for a file of any shape. */
export function checkAgainst<T>(schema: z.ZodType<T>, input: unknown, locate: (path: string[]) => string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, MAX_FAULTS_SHOWN).map((issue) => {
    const path = issue.path.map(String);
    const where = path.map((part) => (/^[\w/-]{1,80}$/.test(part) ? part : quote(part))).join('.');
    return `${locate(path)}${where || 'the rules'} ${issue.message}`;
  });
  throw new WeirError('invalid-rules', faults.join('\n'));
}

/** For editors. It describes the clean spelling only. */
export function rulesJsonSchema(): object {
  return { ...z.toJSONSchema(documentSchema, { target: 'draft-7', override: allowOneItem }), title: 'Weir rules' };
}
