/** A failure's cause. For a lost connection, ioredis speaks of its own options, which an operator cannot set. */
export function causeOf({ message }: Error): string {
  return /maxRetriesPerRequest|enableOfflineQueue/.test(message) ? 'there is no connection to it' : message;
}
