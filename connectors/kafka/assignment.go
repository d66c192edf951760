package kafka

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// assignment gathers a member's partitions under `stop_at_end`, and keeps them paused until it has them all. A
// cooperative assignment comes in instalments, and the member would otherwise end before it has had its share.
type assignment struct {
	stopAt func(map[partitionID]span)

	mu      sync.Mutex
	whole   bool                 // whether the group has no instalment to come
	awaited map[partitionID]bool // assigned, and with no span yet
	spans   map[partitionID]span // not yet passed to stopAt
}

func newAssignment(stopAt func(map[partitionID]span)) *assignment {
	return &assignment{stopAt: stopAt, awaited: map[partitionID]bool{}, spans: map[partitionID]span{}}
}

// add begins a generation of the group, with the partitions that it adds to ours.
func (a *assignment) add(client *kgo.Client, added map[string][]int32, whole bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	client.PauseFetchPartitions(added)
	for _, id := range partitionIDs(added) {
		a.awaited[id] = true
	}
	a.whole = whole
	a.release(client)
}

func (a *assignment) setSpans(client *kgo.Client, spans map[partitionID]span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.Copy(a.spans, spans)
	clear(a.awaited) // One that is not among them has an error, which the client reports.
	a.release(client)
}

func (a *assignment) remove(ids []partitionID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range ids {
		delete(a.awaited, id)
		delete(a.spans, id)
	}
	a.whole = false
}

// amend changes the spans of partitions that are being read, unless the group is rebalancing.
func (a *assignment) amend(spans func() map[partitionID]span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.whole && len(a.awaited) == 0 {
		a.stopAt(spans())
	}
}

func (a *assignment) release(client *kgo.Client) {
	if !a.whole || len(a.awaited) > 0 {
		return
	}
	a.stopAt(a.spans)
	paused := map[string][]int32{}
	for id := range a.spans {
		paused[id.topic] = append(paused[id.topic], id.number)
	}
	client.ResumeFetchPartitions(paused)
	a.spans = map[partitionID]span{}
}

// isAssignmentWhole reports whether a group has given each surveyed partition to a member. In a cooperative rebalance,
// one that moves belongs to nobody until the next generation.
//
// If the group cannot be described, the answer is yes: ending early leaves the partitions to the other members.
func isAssignmentWhole(ctx context.Context, client *kgo.Client, group string, found survey) bool {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	groups, _ := kadm.NewClient(client).DescribeGroups(ctx, group)
	described, answered := groups[group]
	switch {
	case !answered || described.Err != nil:
		return true
	case slices.Contains([]string{"PreparingRebalance", "CompletingRebalance"}, described.State):
		return false
	case described.Protocol != kgo.CooperativeStickyBalancer().ProtocolName():
		return true
	}
	assigned := described.AssignedPartitions()
	var unassigned []partitionID
	for id := range found.spans {
		if !assigned.Lookup(id.topic, id.number) {
			unassigned = append(unassigned, id)
		}
	}
	if len(unassigned) == 0 {
		return true
	}
	logs := listLogs(ctx, client, found.topics) // A topic may have been deleted since.
	return !slices.ContainsFunc(unassigned, func(id partitionID) bool { _, exists := logs[id]; return exists })
}
