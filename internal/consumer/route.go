package consumer

import (
	"sync/atomic"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
)

// Route is one of a queue's handlers, opened.
type Route struct {
	Settings config.Handler
	Handler  message.Handler
	Effects  *effect.Catalog
}

// route has a throttle of its own, so that it is paused without its siblings.
type route struct {
	Route
	throttle *throttle.Throttle
	calls    [outcomeKinds]atomic.Int64
}

func newRoutes(opts Options) []*route {
	routes := make([]*route, len(opts.Routes))
	for i, r := range opts.Routes {
		log := opts.Log
		if len(routes) > 1 {
			log = log.With("route", r.Settings.Label())
		}
		routes[i] = &route{Route: r, throttle: throttle.New(opts.Queue, log)}
	}
	return routes
}

// match returns the first route for a message, or nil.
func (c *Consumer) match(routingKey string, version int) *route {
	for _, r := range c.routes {
		if r.Settings.Takes(routingKey, version) {
			return r
		}
	}
	return nil
}
