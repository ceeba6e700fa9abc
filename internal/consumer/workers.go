package consumer

import "sync"

// workerPool gives each delivery a goroutine to itself. A worker that has finished takes
// the next delivery, which saves growing a new stack for every message.
type workerPool struct {
	process func(*delivery)
	workers sync.WaitGroup
	next    chan *delivery // to an idle worker; nil makes it exit

	mu     sync.Mutex // keeps stopIdle from sending on next as it closes
	closed bool
}

func newWorkerPool(process func(*delivery)) *workerPool {
	return &workerPool{process: process, next: make(chan *delivery)}
}

// submit must not be called once close has been.
func (p *workerPool) submit(d *delivery) {
	if !p.offer(d) {
		p.workers.Go(func() { p.work(d) })
	}
}

func (p *workerPool) work(d *delivery) {
	for ; d != nil; d = <-p.next {
		p.process(d)
	}
}

// offer hands d to an idle worker, and reports whether there was one.
func (p *workerPool) offer(d *delivery) bool {
	select {
	case p.next <- d:
		return true
	default:
		return false
	}
}

// stopIdle frees the stacks that a burst has left behind.
func (p *workerPool) stopIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for more := !p.closed; more; {
		more = p.offer(nil)
	}
}

// close waits until every delivery has been processed.
func (p *workerPool) close() {
	p.mu.Lock()
	p.closed = true
	close(p.next)
	p.mu.Unlock()
	p.workers.Wait()
}
