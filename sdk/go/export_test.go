package weir

import "time"

// EndTrouble spares a test the wait for troubleLasts.
func (c *Client) EndTrouble(name, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownBreaker(breakerID{name, key}).troubledUntil = time.Time{}
}
