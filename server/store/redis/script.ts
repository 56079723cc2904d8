import { readFileSync } from 'node:fs';
import { assetPath } from '../../support/assets.js';

const FILES = ['input', 'call', 'counter', 'bucket', 'window', 'step', 'shared', 'batch'];
const CONSTANT = /^local ([A-Z_]+) = ([\de.-]+|'.*')$/gm;
const FORMULA = /^local function (\w+)\(time\) return (.*) end$/gm;
const PROCEDURE = /^local function (\w+)\(\)\n(.*?)^end$/gms;

function withConstantsInlined(source: string): string {
  const values = new Map([...source.matchAll(CONSTANT)].map(([, name, value]) => [name!, value!]));
  return source.replace(CONSTANT, '').replace(/\b[A-Z_]+\b/g, (word) => values.get(word) ?? word);
}

function withFormulasInlined(source: string): string {
  const formulas = new Map([...source.matchAll(FORMULA)].map(([, name, formula]) => [name!, formula!]));
  const inline = (code: string): string =>
    code.replace(/\b(\w+)\((\w+)\)/g, (call, name, variable) =>
      formulas.has(name) ? `(${inline(formulas.get(name)!.replace(/\btime\b/g, variable))})` : call,
    );
  return inline(source.replace(FORMULA, ''));
}

function withProceduresInlined(source: string): string {
  const bodies = new Map([...source.matchAll(PROCEDURE)].map(([, name, body]) => [name!, body!]));
  const inline = (code: string): string =>
    code.replace(/\b(\w+)\(\)/g, (call, name) => (bodies.has(name) ? `do\n${inline(bodies.get(name)!)}end` : call));
  return inline(source.replace(PROCEDURE, ''));
}

const JOINED: string = FILES.map((name) => readFileSync(assetPath(`lua/${name}.lua`), 'utf8')).join('\n');

/** The files of lua/, as the one script that Redis runs. The head of lua/input.lua says what is inlined, and why. */
export const SCRIPT: string = withProceduresInlined(withFormulasInlined(withConstantsInlined(JOINED)));
