/**
 * The retry time that a key gave last. Behind a load balancer, a user's next try comes by another client, and so as another
 * tenant. If nobody has called in between, it must not be refused for tokens that are kept for that very try.
 */
export class LastRefusal {
  private need = 0;
  private retryAt = Number.POSITIVE_INFINITY;

  note(need: number, retryAt: number): void {
    this.need = need;
    this.retryAt = retryAt;
  }

  /** Call when tokens are taken. */
  forget(): void {
    this.retryAt = Number.POSITIVE_INFINITY;
  }

  /** Whether this call may be the one that was told to come back by now. */
  promises(need: number, now: number): boolean {
    return need === this.need && now >= this.retryAt;
  }
}
