// The format of a transcript, as docs/conformance.md describes it.
import { stringify } from 'yaml';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { MessageFns } from '../../proto/gen/weir/v1/limiter.js';
import { descriptors, readJson, writeJson } from '../../server/transport/descriptors.js';

export type Side = 'client' | 'node';

/** Its first key is its kind. */
// biome-ignore lint/suspicious/noExplicitAny: it is whatever the file holds
export type Step = Record<string, any>;

export interface Transcript {
  about: string;
  rules: RulesDocument;
  steps: Step[];
}

const AUTHORS: Record<string, Side> = { open: 'client', client: 'client', told: 'client', node: 'node' };

export const kindOf = (step: Step) => Object.keys(step)[0]!;

/** The side whose behaviour a step records. Undefined if the step is part of the script. */
export const authorOf = (step: Step): Side | undefined => AUTHORS[kindOf(step)];

export function format({ about, rules, steps }: Transcript): string {
  const flow = (value: unknown) =>
    stringify(value, { collectionStyle: 'flow', lineWidth: 0, compat: 'yaml-1.1' }).trim();
  const lines = steps.map((step) => {
    const fields = Object.entries(step).map(([name, value]) => `${name}: ${flow(value)}`);
    return `${step.note ? '\n' : ''}  - ${fields.join('\n    ')}\n`;
  });
  return `${stringify({ about }, { lineWidth: 120 })}rules: ${flow(rules)}\nsteps:\n${lines.join('')}`;
}

/** Protobuf's JSON form of a message of `weir.v1`. */
export function jsonForm<Message>(name: string, type: MessageFns<Message>) {
  const schema = descriptors().getMessage(`weir.v1.${name}`)!;
  return {
    write: (message: Message): object => JSON.parse(writeJson(schema, type.encode(message).finish())),
    read: (json: object): Message => readJson(schema, JSON.stringify(json), (bytes) => type.decode(bytes)),
  };
}
