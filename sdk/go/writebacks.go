package weir

import (
	"errors"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// maxOwed is the weight of the keys whose admissions are kept. Those of further keys are not written back.
	maxOwed = 100_000
	// keysAWriteBack keeps one within the node's 2,048 entries.
	keysAWriteBack = 2048 / maxAdmissions
)

// writeBacks tells the store what this process admitted in an outage, once a node answers again.
type writeBacks struct {
	owed   map[keyID]*owed
	weight int
	// unanswered have been sent, and must go again as they are, since the node knows a repeat by its id.
	unanswered []*writeBack
	reports    int
}

type owed struct {
	admissions admissions
	terms      *weirpb.Terms
}

type writeBack struct {
	id   string
	keys map[keyID]*owed
}

// owe notes an admission. hold is 0 if the rule is not known yet.
func (c *Client) owe(k check, hold time.Duration, now time.Time) {
	w := &c.writeBacks
	o := w.owed[k.keyID]
	if o == nil {
		if w.weight >= maxOwed {
			return
		}
		o = &owed{}
		w.owed[k.keyID] = o
		w.weight += k.weight()
	}
	// A sliding window still counts part of the window before it.
	if hold > 0 {
		o.admissions = o.admissions.after(now.Add(-2 * hold))
	}
	o.admissions, o.terms = o.admissions.add(k.cost, now), k.terms.message()
	c.link.Wake()
}

func (w *writeBacks) take(id keyID) *owed {
	o := w.owed[id]
	if o != nil {
		delete(w.owed, id)
		w.weight -= id.weight()
	}
	return o
}

// writeBackNow sends a key's admissions ahead of the backlog, since the store must hear of them before it decides the key.
func (c *Client) writeBackNow(id keyID) {
	if c.link.Connected() && c.writeBacks.owed[id] != nil {
		c.sendWriteBack(&writeBack{uuid(), map[keyID]*owed{id: c.writeBacks.take(id)}})
	}
}

func (c *Client) sendWriteBacks() {
	w := &c.writeBacks
	for c.link.Connected() && w.reports < maxReports && len(w.unanswered)+len(w.owed) > 0 {
		if len(w.unanswered) > 0 {
			next := w.unanswered[0]
			w.unanswered = w.unanswered[1:]
			c.sendWriteBack(next)
			continue
		}
		next := &writeBack{uuid(), map[keyID]*owed{}}
		for id := range w.owed {
			if next.keys[id] = w.take(id); len(next.keys) == keysAWriteBack {
				break
			}
		}
		c.sendWriteBack(next)
	}
}

func (c *Client) sendWriteBack(batch *writeBack) {
	w, message, now := &c.writeBacks, &weirpb.WriteBack{Id: batch.id}, time.Now()
	for id, o := range batch.keys {
		// What was admitted before the first contact may be of any rule, or none.
		if limit := c.rules.limit(id.rule); limit == nil || limit.RenewMs > 0 || len(o.admissions) == 0 {
			continue
		}
		admitted := &weirpb.Admitted{Rule: id.rule, Key: id.key, Terms: o.terms}
		for _, each := range o.admissions {
			admitted.Tokens = append(admitted.Tokens, each.tokens)
			admitted.AgeMs = append(admitted.AgeMs, link.Ms(now.Sub(each.last)))
		}
		message.Admitted = append(message.Admitted, admitted)
	}
	if len(message.Admitted) == 0 {
		return
	}
	w.reports++
	c.link.Report(&weirpb.ReportRequest{WriteBack: message}, func(_ *weirpb.ReportResponse, err error) {
		w.reports--
		if errors.Is(err, link.ErrUnanswered) && len(w.unanswered) < maxOwed/keysAWriteBack {
			w.unanswered = append(w.unanswered, batch)
		}
		c.link.Wake()
	})
}

// forgive drops what a key owes, since it is being reset.
func (w *writeBacks) forgive(id keyID) {
	w.take(id)
	for _, batch := range w.unanswered {
		delete(batch.keys, id)
	}
}
