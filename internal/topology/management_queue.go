package topology

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
)

// queuesQuery asks the queues themselves. The plugin's statistics may be switched off,
// and are otherwise seconds old, and missing for a new queue.
const queuesQuery = "?disable_stats=true&enable_queue_totals=true" +
	"&columns=name,type,durable,arguments,messages_unacknowledged,policy,effective_policy_definition"

// listedQueue is a queue as the HTTP API lists it.
type listedQueue struct {
	QueueDefinition
	Type string `json:"type"`
	// Unacked is nil where the broker cannot count, as for a queue whose node is down.
	Unacked *int `json:"messages_unacknowledged"`
	// Policy is left out for a queue that has none.
	Policy string `json:"policy"`
	// Effective includes the operator policy. It is missing for a classic queue, and [] for no policy.
	Effective any `json:"effective_policy_definition"`
}

// listedPolicy is a policy or an operator policy as the HTTP API lists it.
type listedPolicy struct {
	Name       string       `json:"name"`
	Pattern    string       `json:"pattern"`
	ApplyTo    string       `json:"apply-to"`
	Priority   int          `json:"priority"`
	Definition broker.Table `json:"definition"`
}

func (m *management) queues(ctx context.Context) (map[string]listedQueue, error) {
	listed, err := list[listedQueue](ctx, m, "queues", queuesQuery, "name", "type", "durable", "arguments")
	queues := map[string]listedQueue{}
	for _, q := range listed {
		queues[q.Name] = q
	}
	return queues, err
}

// queue returns a queue that AMQP has shown to exist.
func (m *management) queue(ctx context.Context, name string) (listedQueue, error) {
	queues, err := m.queues(ctx)
	q, listed := queues[name]
	if err == nil && !listed {
		err = refusal(fmt.Sprintf("broker.management-url does not list queue %q; check that it is of the cluster in broker.url, and that every node is up", name))
	}
	return q, err
}

func (m *management) policies(ctx context.Context, kind string) ([]listedPolicy, error) {
	return list[listedPolicy](ctx, m, kind, "", "name", "pattern", "apply-to", "priority", "definition")
}

// PolicyOf returns the settings that policies give a queue. Without a management-url it knows of none.
func PolicyOf(ctx context.Context, cfg config.Broker, queue string) (broker.Table, error) {
	if api := newManagement(cfg); api != nil {
		return api.policyOf(ctx, queue)
	}
	return broker.Table{}, nil
}

func (m *management) policyOf(ctx context.Context, queue string) (broker.Table, error) {
	q, err := m.queue(ctx, queue)
	if err != nil {
		return nil, err
	}
	if q.Effective != nil {
		effective, _ := q.Effective.(map[string]any)
		return tableOf(effective), nil
	}
	settings := broker.Table{}
	if q.Policy != "" {
		policies, err := m.policies(ctx, "policies")
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(policies, func(p listedPolicy) bool { return p.Name == q.Policy })
		if i < 0 {
			return nil, refusal(fmt.Sprintf("broker.management-url does not list the policy %q of queue %q; try again", q.Policy, queue))
		}
		settings = tableOf(policies[i].Definition)
	}
	operators, err := m.policies(ctx, "operator-policies")
	return withOperatorPolicy(settings, q, operators), err
}

// withOperatorPolicy adds the operator policy of the highest priority that matches a queue.
// Of two numbers the lower holds, as on the broker. A pattern that Go cannot read, such as
// one with a lookahead, may match or not, so both it and the next that does are added.
func withOperatorPolicy(settings broker.Table, q listedQueue, policies []listedPolicy) broker.Table {
	slices.SortStableFunc(policies, func(a, b listedPolicy) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, p := range policies {
		matches, unreadable := regexp.MatchString(p.Pattern, q.Name)
		if !matches && unreadable == nil || !slices.Contains([]string{"all", "queues", q.Type + "_queues"}, p.ApplyTo) {
			continue
		}
		stricter := tableOf(p.Definition)
		maps.DeleteFunc(stricter, func(name string, value any) bool {
			before, isNumber := settings[name].(int64)
			return isNumber && before < int64(broker.Int(value))
		})
		if maps.Copy(settings, stricter); matches {
			break
		}
	}
	return settings
}
