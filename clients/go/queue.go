package compactd

import "sync"

// queue runs functions one at a time, in order, on a goroutine that lives only while there is work.
type queue struct {
	mu      sync.Mutex
	waiting []func()
}

// add never blocks.
func (q *queue) add(work func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, work)
	if len(q.waiting) == 1 {
		go q.drain(work)
	}
}

func (q *queue) drain(work func()) {
	for work != nil {
		work()
		q.mu.Lock()
		work, q.waiting[0], q.waiting = nil, nil, q.waiting[1:]
		if len(q.waiting) > 0 {
			work = q.waiting[0]
		}
		q.mu.Unlock()
	}
}
