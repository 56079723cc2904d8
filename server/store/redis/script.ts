import { BATCH_SCRIPT } from './scripts.gen.js';

/** Rewrites the line numbers in an error from Redis, which count in the built script, as files and lines of lua/. */
export function withSourceLines(message: string): string {
  return message.replace(/@?user_script: ?(\d+)/g, (place, line) => {
    // The build ends each line with a comment that says where it came from.
    return BATCH_SCRIPT.split('\n')[line - 1]?.split(' -- ').at(-1) ?? place;
  });
}
