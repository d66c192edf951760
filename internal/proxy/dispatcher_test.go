package proxy

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func records(partition int32, offsets ...int64) (batch []*kgo.Record) {
	for _, offset := range offsets {
		batch = append(batch, &kgo.Record{Partition: partition, Offset: offset})
	}
	return batch
}

// simulatedLog is a partition with gaps, and the truth about what has been done with it.
type simulatedLog struct {
	offsets   []int64
	unfetched []int64
	stored    position
	acked     map[int64]bool      // as the proxy in this life should know it
	committed map[int64]bool      // as of the last commit
	offered   map[int64]time.Time // the pending messages
	paused    bool
}

type simulation struct {
	*testing.T
	*dispatcher
	random *rand.Rand
	logs   []*simulatedLog
	now    time.Time
}

func (s *simulation) restart(id int32) {
	log := s.logs[id]
	s.assign(newPartition(id, log.stored.acks(log.offsets[len(log.offsets)-1]+1), log.stored))
	first, _ := slices.BinarySearch(log.offsets, log.stored.offset)
	log.unfetched, log.acked, log.offered = log.offsets[first:], maps.Clone(log.committed), map[int64]time.Time{}
}

func (s *simulation) fetch(id int32) {
	if log := s.logs[id]; !log.paused && len(s.rotation) == 0 {
		n := min(len(log.unfetched), 1+s.random.IntN(10))
		s.feed(id, records(id, log.unfetched[:n]...))
		log.unfetched = log.unfetched[n:]
		if held := len(s.partitions[id].ready); held > 20 {
			s.Fatalf("%d records are held, more than two fetches", held)
		}
	}
}

func (s *simulation) consume(autoAck bool) {
	record := s.take(s.now, autoAck)
	if record == nil {
		return
	}
	log := s.logs[record.Partition]
	if at, pending := log.offered[record.Offset]; log.acked[record.Offset] || pending && s.now.Sub(at) < s.settings.AckTimeout {
		s.Fatalf("offset %d came again", record.Offset)
	}
	if log.offered[record.Offset] = s.now; len(log.offered) > s.settings.MaxPending {
		s.Fatalf("%d messages are pending", len(log.offered))
	}
	if autoAck {
		delete(log.offered, record.Offset)
		log.acked[record.Offset] = true
	}
}

// acknowledge names an offset near the floor, which is often not pending.
func (s *simulation) acknowledge(id int32) {
	log, offset := s.logs[id], s.partitions[id].acks.floor+s.random.Int64N(15)
	s.ack(id, offset)
	if _, pending := log.offered[offset]; pending {
		delete(log.offered, offset)
		log.acked[offset] = true
	}
}

func (s *simulation) commit() {
	for id, moved := range s.uncommitted(maxMetadataBytes) {
		s.markStored(id, moved)
		s.logs[id].stored = moved
	}
	for _, log := range s.logs {
		log.committed = maps.Clone(log.acked)
		stored := log.stored.acks(1 << 40)
		for _, offset := range log.offsets {
			if stored.has(offset) != log.acked[offset] {
				s.Fatalf("the commit %v is wrong about offset %d", stored, offset)
			}
		}
	}
}

func TestCommitsSayExactlyWhatWasAcknowledged(t *testing.T) {
	const perLog = 60
	for seed := range uint64(60) {
		s := &simulation{T: t, random: rand.New(rand.NewPCG(seed, 3))}
		settings := &Settings{MaxPending: 1 + s.random.IntN(8), AckTimeout: 40 * time.Second}
		s.dispatcher = newDispatcher(settings, func(id int32, paused bool) { s.logs[id].paused = paused })
		for id := range int32(3) {
			log := &simulatedLog{committed: map[int64]bool{}}
			for offset := int64(0); len(log.offsets) < perLog; offset++ {
				if s.random.IntN(4) > 0 {
					log.offsets = append(log.offsets, offset)
				}
			}
			s.logs = append(s.logs, log)
			s.restart(id)
		}

		for step := 0; slices.ContainsFunc(s.logs, func(l *simulatedLog) bool { return len(l.committed) < perLog }); step++ {
			if step > 50_000 {
				t.Fatalf("seed %d: some message never came", seed)
			}
			s.now = s.now.Add(time.Second)
			switch id, action := s.random.Int32N(3), s.random.IntN(100); {
			case action < 1:
				s.restart(id)
			case action < 6:
				s.commit()
			case action < 25:
				s.fetch(id)
			case action < 55:
				s.consume(action < 30)
			default:
				s.acknowledge(id)
			}
		}
		for _, log := range s.logs {
			if want := (position{log.offsets[perLog-1] + 1, ""}); log.stored != want {
				t.Fatalf("seed %d: the last commit is %v, want %v", seed, log.stored, want)
			}
		}
	}
}

func onePartition(offsets ...int64) *dispatcher {
	d := newDispatcher(&Settings{MaxPending: 10, AckTimeout: time.Minute, IdleTimeout: time.Second}, func(int32, bool) {})
	d.assign(newPartition(0, ackSet{}, position{}))
	d.feed(0, records(0, offsets...))
	return d
}

func TestATruncatedLogIsReadAgainFromTheCut(t *testing.T) {
	d, now := onePartition(0, 1, 2, 3, 4), time.Now()
	for _, autoAck := range []bool{false, true, true, false} {
		d.take(now, autoAck)
	}
	d.feed(0, records(0, 2, 3))

	var offered []int64
	for record := d.take(now, true); record != nil; record = d.take(now.Add(time.Hour), true) {
		offered = append(offered, record.Offset)
	}
	if want := []int64{2, 0, 3}; !slices.Equal(offered, want) {
		t.Fatalf("offered %v, want %v", offered, want)
	}
}

func TestAnOverdueMessageDoesNotKeepTheGroup(t *testing.T) {
	d, now := onePartition(0), time.Now()
	d.take(now, false)
	if d.idle(now.Add(59*time.Second)) || !d.idle(now.Add(61*time.Second)) {
		t.Fatal("the subscription should be idle only after the ack timeout")
	}
}
