package kafka

import "time"

// hold records that something downstream holds a flight until more has come, so that its partition goes on.
func (b *backlog) hold(f *flight, release func()) {
	b.change(func() {
		p := f.partition
		if f.settled || f.replayed {
			return
		}
		b.sizer.end(f, b.sizer.NoteHeld)
		if release == nil {
			f.releases = nil
			b.setHeld(f)
			return
		}
		if f.releases = append(f.releases, release); p.revoked {
			release()
		}
		if len(p.waiting) > 0 || p.fetchedAll {
			b.setHeld(f)
			return
		}
		// A rejected write is replayed batch by batch, so a trickle is spaced out ever more, to come in few of them.
		time.AfterFunc(time.Duration(p.held+1)*time.Millisecond, func() { b.change(func() { b.setHeld(f) }) })
	})
}

func (b *backlog) setHeld(f *flight) {
	if !f.settled && !f.replayed {
		f.partition.setHeld(f, true)
		b.resumeIfShort(f.partition)
		b.schedule(f.partition)
	}
}

// releaseAtEnd has the last batches sent on, once no more can come to join them.
func (b *backlog) releaseAtEnd() {
	if b.hasEnded(func(p *partition) bool { return p.active == 0 }) {
		for _, p := range b.partitions {
			p.release()
		}
	}
}

// releaseIfOvertaken has a partition's held batches sent on once too much has been delivered behind them, as happens when
// only a rare message is gathered. None of that can be committed or forgotten until they are settled.
func (b *backlog) releaseIfOvertaken(p *partition) {
	if p.held == 0 || p.settledBytes == 0 {
		return
	}
	total := 0
	for _, each := range b.partitions {
		total += each.settledBytes
	}
	if total > maxBacklogBytes {
		p.release()
	}
}

// awaitsWindow reports whether a flight is held for a time that nothing can shorten.
func (f *flight) awaitsWindow() bool { return f.held && len(f.releases) == 0 }
