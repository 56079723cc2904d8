// Runs before tsc: writes the scripts of lua/ into a module, so that the node reads no file for them.
import { readFileSync, writeFileSync } from 'node:fs';
import { TRAITS } from '../../core/limits/algorithms/table.js';
import { LEASE_LIFETIME_MS } from '../../core/limits/counter.js';
import { inline, type LuaFile } from './inline.js';

const OUTPUT = 'server/store/redis/scripts.gen.ts';
/** The Lua of an arithmetic has a function for each of these, named as in `bucket_charge`. */
const OPERATIONS = ['use', 'adopt', 'advance', 'charge', 'backdate', 'refund', 'release'];

const algorithms = Object.values(TRAITS);
const arithmetics = [...new Set(algorithms.map(({ arithmetic }) => arithmetic.name))];

function read(name: string): LuaFile {
  const path = `lua/${name}.lua`;
  return { path, text: readFileSync(path, 'utf8') };
}

/** What the script must know of a stored counter's algorithm, by its number, and of leases. */
function tables(): LuaFile {
  const numbers = algorithms.map(({ number, arithmetic }) => `[${number}] = ${arithmetics.indexOf(arithmetic.name)}`);
  const buckets = algorithms.filter(({ bucket }) => bucket).map(({ number }) => `[${number}] = true`);
  return {
    path: 'scripts/lua/build.ts(tables)',
    text: `local LEASE_LIFETIME_MS = ${LEASE_LIFETIME_MS}\nlocal arithmetic_by_algorithm = { ${numbers.join(', ')} }\nlocal bucket_by_algorithm = { ${buckets.join(', ')} }`,
  };
}

/** Branches, since they can be inlined and a table of functions cannot. */
function dispatch(): LuaFile {
  const functions = OPERATIONS.map((operation) => {
    const branches = arithmetics.map((name, i) => `if arithmetic == ${i} then ${name}_${operation}()`);
    return `local function arithmetic_${operation}() ${branches.join(' else')} end end`;
  });
  return { path: 'scripts/lua/build.ts(dispatch)', text: functions.join('\n') };
}

const scripts = {
  BATCH_SCRIPT: inline([
    tables(),
    ...['input', 'call', 'counter', ...arithmetics].map(read),
    dispatch(),
    ...['step', 'shared', 'batch'].map(read),
  ]),
  ROSTER_SCRIPT: read('roster').text,
  HISTORY_SCRIPT: read('history').text,
  EXPIRE_SCRIPT: read('expire').text,
  COMMANDS_SCRIPT: read('commands').text,
};
const declarations = Object.entries(scripts).map(
  ([name, text]) => `\nexport const ${name}: string = \`${text.replace(/[`\\]|\$\{/g, '\\$&')}\`;\n`,
);
writeFileSync(OUTPUT, `// Generated from lua/ by \`npm run build\`. Do not edit.\n${declarations.join('')}`);
