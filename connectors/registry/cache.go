package registry

import (
	"maps"
	"sync"
	"time"
)

// retryAfter is how long a refusal, such as an unknown id, is remembered. Bad records must not flood the registry.
const retryAfter = time.Second

// answer is what the registry last said about an id or a subject.
type answer struct {
	schema
	err         error
	asked, used time.Time
}

// cache forgets the answers that have gone unused for `idle`.
type cache[K comparable] struct {
	idle time.Duration

	mu      sync.Mutex
	answers map[K]answer
	swept   time.Time
}

func newCache[K comparable](idle time.Duration) *cache[K] {
	return &cache[K]{idle: idle, answers: map[K]answer{}}
}

func (c *cache[K]) get(key K) (answer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	stale := func(_ K, a answer) bool {
		return now.Sub(a.used) > c.idle || a.err != nil && now.Sub(a.asked) > retryAfter
	}
	if now.Sub(c.swept) > retryAfter {
		maps.DeleteFunc(c.answers, stale)
		c.swept = now
	}
	a, found := c.answers[key]
	if !found || stale(key, a) {
		return answer{}, false
	}
	a.used = now
	c.answers[key] = a
	return a, true
}

func (c *cache[K]) put(key K, found schema, err error) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.answers[key] = answer{found, err, now, now}
	return c.answers[key]
}
