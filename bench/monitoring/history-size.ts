// The space that history takes at its full retention, from one made-up hour. Arguments: rules, and keys for each.
import { pino } from 'pino';
import { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { LocalHistory } from '../../server/history/local-store.js';
import { Recorder } from '../../server/history/recorder.js';
import { HOUR_MS, KINDS, LONGEST_RETENTION_MS, MINUTE_MS, nameOf } from '../../server/history/records.js';
import { HistoryWriter } from '../../server/history/writer.js';

const [RULES = 30, KEYS = 500] = process.argv.slice(2).map(Number);
const log = pino({ level: 'silent' });
let now = 0;
const store = new LocalHistory(undefined, () => now, log);
const writer = new HistoryWriter(store, crypto.randomUUID(), LONGEST_RETENTION_MS, () => now, log);
const recorder = new Recorder();
const names = Array.from({ length: RULES }, () => Array.from({ length: KEYS }, () => crypto.randomUUID()));
const upTo = (most: number): number => Math.ceil(Math.random() * most);

for (; now < HOUR_MS; now += MINUTE_MS) {
  for (const [rule, own] of names.entries()) {
    const keys = own.map((key, i) => ({ key, allowed: upTo(1e5 / (i + 1)), refused: i % 10 === 0 ? upTo(1000) : 0 }));
    recorder.usage(Usage.fromPartial({ rule: `rule-${rule}`, allowed: upTo(1e6), refused: upTo(1e4), keys }), now);
  }
  const ban = { kind: 'ban', action: 'banned', rule: 'login', author: '', version: 0, id: '' } as const;
  recorder.event({ ...ban, atMs: now, key: crypto.randomUUID(), cause: 'for 10m, since it was refused too often' });
  recorder.drainTo(writer);
  await writer.flush();
}
const values = await store.read(KINDS.map((kind) => nameOf(kind, 0)));
const bytes = KINDS.reduce((sum, { keepMs, stepMs }, i) => sum + values[i]!.length * (keepMs / stepMs + 1), 0);
const most = KINDS.reduce((sum, kind) => sum + kind.bytes * (kind.keepMs / kind.stepMs + 1), 0);
console.log(`${(bytes / 1e6).toFixed(1)} MB, of at most ${(most / 1e6).toFixed(0)} MB before compression`);
