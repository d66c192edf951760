package delivery

import "slices"

// While a message is being replayed, a later one with the same key may be delivered. A table or a compacted topic would
// then end with the older value. So once the older message is delivered, the newest with its key is sent again.

func hasKeys(b *trackedBatch) bool {
	source := firstRoot(b.origins[0]).source()
	return source != nil && source.rules.Key != nil
}

// keyOf returns nil for a message that has no key.
func keyOf(o *origin) any {
	root := firstRoot(o)
	if source := root.source(); source != nil && source.rules.Key != nil {
		return source.rules.Key(root.message)
	}
	return nil
}

// newerWithSameKeys returns the newest message of each key that a replay has just delivered, if that went ahead of it.
func (r *recovery) newerWithSameKeys(delivered []*origin) (found []*origin) {
	if len(delivered) == 0 || !hasKeys(r.batch) {
		return nil
	}
	replayed := map[any]int64{}
	for _, o := range delivered {
		if key := keyOf(o); key != nil {
			replayed[key] = o.number
		}
	}
	r.mutex.Lock()
	batches := slices.Clone(r.recent[r.batch.partition])
	r.mutex.Unlock()
	if len(batches) == 0 {
		batches = []*trackedBatch{r.batch}
	}
	for _, b := range slices.Backward(batches) {
		for _, o := range slices.Backward(b.origins) {
			key := keyOf(o)
			if number, isBehind := replayed[key]; isBehind && !firstRoot(o).is(func(root *origin) bool { return root.failed }) {
				if delete(replayed, key); o.number > number {
					found = append(found, r.reopen(o)...)
				}
			}
		}
	}
	return found
}

// reopen returns the origin with which this recovery can send a message again, or nothing if it will do so anyway.
func (r *recovery) reopen(o *origin) []*origin {
	if o.batch != r.batch {
		if o.batch.partition != nil && o.is(func(o *origin) bool { return o.postponed || o.suspect || o.rejection != nil }) {
			return nil // Its own recovery follows this one.
		}
		again := &origin{batch: r.batch, message: o.message, number: o.number}
		again.lineage = lineage{o.message.Context(), []*origin{again}}
		return again.origins
	}
	r.batch.mutex.Lock()
	defer r.batch.mutex.Unlock()
	if o.fate != Delivered {
		return nil
	}
	o.fate = Undelivered
	return o.origins
}
