package compactd

import "sync"

// URLs and warnings may hold ids, so there is no end to the different ones.
const mostRemembered = 1000

// memo is a map for concurrent use that starts afresh when it is full.
type memo struct {
	mu     sync.Mutex
	values map[string]bool
}

func (m *memo) get(key string) (value, isKnown bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, isKnown = m.values[key]
	return value, isKnown
}

func (m *memo) set(key string, value bool) (wasKnown bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, wasKnown = m.values[key]
	if m.values == nil || len(m.values) >= mostRemembered {
		m.values = map[string]bool{}
	}
	m.values[key] = value
	return wasKnown
}
