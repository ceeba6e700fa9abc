package ops

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/topology"
	"github.com/kzhost/kzhost/internal/topology/migrate"
)

// PlanTopology returns how the broker differs from the file, and changes nothing.
func (o *Operator) PlanTopology(ctx context.Context) (topology.Plan, error) {
	conn, err := o.dialer.Dial(ctx, "topology")
	if err != nil {
		return topology.Plan{}, err
	}
	defer conn.Close()
	return topology.Compare(ctx, o.cfg, conn)
}

// ApplyTopology declares all that it can, as a host does at its start. It returns
// the plan from before, and an error that explains what it could not declare.
func (o *Operator) ApplyTopology(ctx context.Context) (topology.Plan, error) {
	if !o.cfg.Broker.Declare {
		return topology.Plan{}, fmt.Errorf("%s: broker.declare is false; import the output of `kzhost topology export` into the broker", o.cfg.Path)
	}
	conn, err := o.dialer.Dial(ctx, "topology")
	if err != nil {
		return topology.Plan{}, err
	}
	defer conn.Close()
	plan, err := topology.Compare(ctx, o.cfg, conn)
	if err != nil {
		return plan, err
	}
	return plan, topology.Of(o.cfg).Declare(conn)
}

// ExportTopology returns the file's definitions, with the permissions for a user:
// by default the one in broker.url. Version is the broker's, and may be empty. It connects to nothing.
func (o *Operator) ExportTopology(user, version string) topology.Definitions {
	return topology.Export(o.cfg, cmp.Or(user, broker.AccountOf(o.cfg.Broker).User), version)
}

// MigrateQueue redeclares a queue and its DLQ as the file has them, keeping every message.
func (o *Operator) MigrateQueue(ctx context.Context, name string, opts migrate.Options) ([]migrate.Migrated, error) {
	q, ok := o.cfg.Queue(name)
	if !ok {
		return nil, errkind.NotFound(fmt.Errorf("%s has no queue %q; a DLQ is migrated with its work queue, so name that", o.cfg.Path, name))
	}
	return migrate.Run(ctx, o.cfg, o.dialer, q, opts)
}
