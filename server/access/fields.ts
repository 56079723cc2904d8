// How a request of a limited token is checked, field by field. A field that has no check is refused.
import { createHash } from 'node:crypto';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import type { Grant, Right } from './grant.js';

export interface Scope {
  readonly grant: Grant;
  readonly right: Right;
  /** A stream's rules may be a moment behind, so one name that is outside must not fail the rest of its message. */
  readonly onStream: boolean;
}

/** Throws, or returns the value to go on with. */
type Check<Value> = (value: Value, scope: Scope) => Value;
type Item<Value> = Value extends readonly (infer Each)[] ? Each : NonNullable<Value>;
type CheckOf<Value> = Value extends object ? (string extends keyof Value ? Check<Value> : Fields<Value>) : Check<Value>;

/** A check for each field of a message. That of a repeated field is for each item. */
export type Fields<Message> = { readonly [Name in keyof Message]?: CheckOf<Item<Message[Name]>> };

interface AnyFields {
  readonly [name: string]: AnyFields | Check<unknown> | undefined;
}

/** It names nothing that another token could own. */
export const plain = <Value>(value: Value): Value => value;

/** The same for several fields. */
export function plainFields<const Name extends string>(...names: Name[]): Record<Name, typeof plain> {
  return Object.fromEntries(names.map((name) => [name, plain])) as Record<Name, typeof plain>;
}

/** The name of a rule, a breaker or a policy. On a stream, one that is outside becomes a name that no rule can have. */
export const ownName: Check<string> = (name, { grant, right, onStream }) => {
  if (onStream) return grant.may(right, name) ? name : `(not for this token) ${name}`;
  grant.demand(right, name);
  return name;
};

/** Empty stands for all of the token's own, which the handler or the answer's filter must see to. */
export const ownNameOrAll: Check<string> = (name, scope) => name && ownName(name, scope);

/** An id that the caller chooses and nodes remember. With the token's name in it, it cannot be another caller's. */
export const ownId: Check<string> = (id, { grant }) => {
  if (id === '' || id.length > MAX_KEY_LENGTH) return id;
  const suffix = ` (token ${grant.token})`;
  return (id.length + suffix.length > MAX_KEY_LENGTH ? createHash('sha256').update(id).digest('hex') : id) + suffix;
};

function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

/** Checks a message, and changes it in place. */
export function checkFields(message: object, fields: object, scope: Scope): void {
  const values = message as Record<string, unknown>;
  for (const name in values) {
    const value = values[name];
    const check = (fields as AnyFields)[name];
    if (value === undefined || check === plain) continue;
    if (check === undefined) {
      if (isSet(value)) throw scope.grant.refusal(`set the field ${name}`);
    } else if (typeof check === 'function') {
      values[name] = Array.isArray(value) ? value.map((item) => check(item, scope)) : check(value, scope);
    } else {
      for (const item of Array.isArray(value) ? value : [value]) checkFields(item, check, scope);
    }
  }
}
