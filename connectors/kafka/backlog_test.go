package kafka

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rp-connect-python/rp-connect-python/internal/kafkaconn"
)

type fakeConsumer struct {
	marked map[int32]int64
	paused map[int32]bool
}

func (c *fakeConsumer) MarkCommitOffsets(offsets map[string]map[int32]kgo.EpochOffset) {
	for number, next := range offsets["t"] {
		c.marked[number] = next.Offset
	}
}

func (c *fakeConsumer) PauseFetchPartitions(ids map[string][]int32) map[string][]int32 {
	c.paused[ids["t"][0]] = true
	return nil
}

func (c *fakeConsumer) ResumeFetchPartitions(ids map[string][]int32) { delete(c.paused, ids["t"][0]) }

// testBacklog returns one whose batches have grown to their full size.
func testBacklog(limit int) (*backlog, *fakeConsumer) {
	b, client := newBacklog(checkpointLimit{limit, true}), &fakeConsumer{map[int32]int64{}, map[int32]bool{}}
	for b.client = client; b.sizer.Messages() < maxBatchRecords; {
		b.sizer.NotePace(maxBatchRecords, 0)
	}
	return b, client
}

func addRecords(b *backlog, number int32, from int64, count, size int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Offset: from + int64(i), Value: make([]byte, size)}
	}
	b.add(partitionID{"t", number}, from+int64(count), records)
}

func mustNext(t *testing.T, b *backlog) *flight {
	t.Helper()
	f, err := b.next(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestOnlyAcknowledgedPrefixesAreCommitted(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			limit := []int{0, 1, 7, 2000}[seed%4]
			b, client := testBacklog(limit)
			var (
				delivered [3][]bool
				out       []*flight
			)
			for step := 0; step < 300 || len(out) > 0 || len(b.queue) > 0; step++ {
				switch action := random.IntN(5); {
				case action == 0 && step < 300:
					number, count := random.Int32N(3), 1+random.IntN(20)
					addRecords(b, number, int64(len(delivered[number])), count, 1)
					delivered[number] = append(delivered[number], make([]bool, count)...)
				case action == 1:
					f := b.take()
					if f == nil {
						continue
					}
					overtakes := slices.ContainsFunc(out, func(other *flight) bool { return other.partition == f.partition && !other.held })
					if limit == 0 && overtakes || limit > 0 && f.partition.flying > limit {
						t.Fatalf("seed %d: too much of a partition is in flight", seed)
					}
					out = append(out, f)
				case action == 4 && len(out) > 0:
					b.hold(out[random.IntN(len(out))], nil)
				case action > 1 && len(out) > 0:
					i := random.IntN(len(out))
					f := out[i]
					out = slices.Delete(out, i, i+1)
					// Some of its records may be rejected, and it then stays out for a replay.
					for _, r := range f.records {
						if action == 3 || random.IntN(4) > 0 {
							delivered[f.partition.id.number][r.Offset] = true
						}
					}
					isOpen := func(r *kgo.Record) bool { return !delivered[f.partition.id.number][r.Offset] }
					if open := slices.IndexFunc(f.records, isOpen); open >= 0 {
						f.commitBefore(f.records[open])
						b.awaitReplay(f)
						out = append(out, f)
					} else {
						b.settle(f)
					}
					if number := f.partition.id.number; slices.Contains(delivered[number][:client.marked[number]], false) {
						t.Fatalf("seed %d: offset %d was committed past an undelivered record", seed, client.marked[number])
					}
				}
			}
			for number, records := range delivered {
				if got := client.marked[int32(number)]; got != int64(len(records)) {
					t.Errorf("seed %d: committed %d of %d", seed, got, len(records))
				}
			}
		})
	}
}

func TestBatchesGrowOnlyWhileTheyAreQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := testBacklog(0)
		b.sizer = newBatchSizer()
		addRecords(b, 0, 0, 20_000, 1)
		var sizes []int
		for _, takes := range []time.Duration{0, 0, 0, 2 * batchTime, 0} {
			f := mustNext(t, b)
			sizes = append(sizes, len(f.records))
			time.Sleep(takes)
			b.settle(f)
		}
		if want := []int{1, 4, 16, 64, 32}; !slices.Equal(sizes, want) {
			t.Errorf("got batches of %v, want %v", sizes, want)
		}
	})
}

func TestHeldBatchesLeaveRoomUntilOneIsRejected(t *testing.T) {
	for _, limit := range []checkpointLimit{{}, {records: 1}} {
		b, _ := testBacklog(0)
		b.checkpointLimit = limit
		var held []*flight
		for offset := range int64(2 * maxBacklogBytes / maxBatchBytes) {
			addRecords(b, 0, offset, 1, maxBatchBytes)
			held = append(held, mustNext(t, b))
			if b.hold(held[offset], nil); !b.makeRoom() {
				t.Fatalf("%d held batches left no room to fetch", len(held))
			}
		}
		addRecords(b, 0, int64(len(held)), 1, 1)
		b.awaitReplay(held[3])
		if b.hold(held[3], nil); b.take() != nil {
			t.Error("a batch went ahead of a replay")
		}
		if b.settle(held[3]); b.take() == nil {
			t.Error("no batch followed the replay")
		}
	}
}

func TestAStalledPartitionIsPausedUntilItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, client := testBacklog(0)
		addRecords(b, 0, 0, 3, maxBatchBytes)
		addRecords(b, 1, 0, 1, 1)
		stuck := mustNext(t, b)
		if err := b.awaitRoom(t.Context()); err != nil || !client.paused[0] || client.paused[1] {
			t.Fatalf("paused %v, error %v", client.paused, err)
		}
		b.settle(stuck)
		mustNext(t, b)
		mustNext(t, b)
		if len(client.paused) > 0 {
			t.Errorf("%v is still paused", client.paused)
		}
	})
}

func TestFetchingWaitsWhileManyPartitionsFillTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := testBacklog(0)
		for number := range int32(maxBacklogBytes / maxBatchBytes) {
			addRecords(b, number, 0, 1, maxBatchBytes)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*stallTime)
		defer cancel()
		if b.awaitRoom(ctx) == nil {
			t.Fatal("there was room in a full backlog")
		}
		b.settle(mustNext(t, b))
		if err := b.awaitRoom(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}

func TestStalledPartitionsLeaveRoomUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, client := testBacklog(0)
		var stuck []*flight
		for hasRoom := true; hasRoom && len(stuck) < 1000; {
			addRecords(b, int32(len(stuck)), 0, 1, maxBatchBytes-kafkaconn.RecordOverhead)
			stuck = append(stuck, mustNext(t, b))
			ctx, cancel := context.WithTimeout(t.Context(), 10*stallTime)
			hasRoom = b.awaitRoom(ctx) == nil
			cancel()
		}
		if want := (maxBacklogBytes + maxStalledBytes) / maxBatchBytes; len(stuck) != want || len(client.paused) != want {
			t.Errorf("fetched %d partitions and paused %d, want %d", len(stuck), len(client.paused), want)
		}
		for _, f := range stuck {
			b.settle(f)
		}
		if len(client.paused) > 0 {
			t.Errorf("%v is still paused", client.paused)
		}
	})
}

func TestRevokingWaitsForThePipelineButNotForReplays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, client := testBacklog(0)
		addRecords(b, 0, 0, maxBatchRecords+1, 1)
		addRecords(b, 1, 0, 1, 1)
		running, rejected := mustNext(t, b), mustNext(t, b)
		b.awaitReplay(rejected)

		go b.revoke(t.Context(), []partitionID{{"t", 0}, {"t", 1}})
		synctest.Wait()
		b.settle(running)
		synctest.Wait()
		if len(b.partitions) > 0 || len(client.marked) != 1 || client.marked[0] != maxBatchRecords {
			t.Errorf("still has %v, and committed %v", b.partitions, client.marked)
		}
		if b.beginReplay(rejected) {
			t.Error("a revoked partition's batch may be replayed")
		}
		b.stopAt(nil)
		if f, err := b.next(t.Context()); !errors.Is(err, service.ErrEndOfInput) {
			t.Errorf("a revoked partition gave %v, %v", f, err)
		}
	})
}

func TestABatchFromBeforeAPartitionWasLostCommitsNothing(t *testing.T) {
	b, client := testBacklog(0)
	addRecords(b, 0, 100, 1, 1)
	stale := mustNext(t, b)
	now, cancel := context.WithCancel(t.Context())
	cancel()
	b.revoke(now, []partitionID{{"t", 0}})
	addRecords(b, 0, 50, 1, 1)
	if b.settle(stale); len(client.marked) > 0 {
		t.Errorf("committed %v", client.marked)
	}
}
