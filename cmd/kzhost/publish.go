package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ingest"
)

func (a *app) publishCommand() *cobra.Command {
	var template ingest.Event
	cmd := &cobra.Command{
		Use:   "publish TYPE [BODY|-]",
		Short: "Publish one event, or JSON Lines from standard input",
		Long: "Publish one event, or JSON Lines from standard input, and print each message id.\n" +
			"The events go into the first outbox table in database.url, all or none; without a table, straight to the broker.",
		Example: "  kzhost publish evt.user.registered '{\"id\": 7}'\n  kzhost publish evt.user.registered - < users.jsonl",
		Args:    cobra.RangeArgs(1, 2),
		RunE: a.withServers(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			if cmd.Flags().Changed("version") && template.Version < 1 {
				return usageError("--version must be 1 or more")
			}
			events, err := readEvents(template, args)
			if err != nil {
				return err
			}
			publisher := ingest.NewPublisher(cfg)
			defer publisher.Close()
			durable, err := publisher.Publish(cmd.Context(), events...)
			out := bufio.NewWriter(os.Stdout)
			for _, id := range durable {
				_, _ = fmt.Fprintln(out, printable(id, "")) // Flush reports it
			}
			return errors.Join(err, out.Flush())
		}),
	}
	cmd.Flags().StringVar(&template.ID, "id", "", "the message `ID` of a single event; a repeated one is handled once (default: a new UUID)")
	cmd.Flags().IntVar(&template.Version, "version", 0, "the event's version `N` (default: 1, or n if TYPE ends in .v<n>)")
	cmd.Flags().Func("delay", "publish after this `DURATION`, such as 90s or 2d", func(text string) (err error) {
		template.Delay, err = config.ParseDuration(text)
		return err
	})
	return cmd
}

func readEvents(template ingest.Event, args []string) ([]ingest.Event, error) {
	var input io.Reader = os.Stdin
	switch template.Type = args[0]; {
	case template.Type == "":
		return nil, usageError("TYPE is empty; it is the routing key, such as evt.user.registered")
	case len(args) == 2 && args[1] != "-":
		input = strings.NewReader(args[1])
	case len(args) == 1 && term.IsTerminal(int(os.Stdin.Fd())):
		return nil, usageError("give a BODY, such as '{}', or - to read standard input")
	}
	bodies, err := ingest.ReadBodies(input)
	if err != nil {
		return nil, fmt.Errorf("nothing was published: %w", err)
	}
	if template.ID != "" && len(bodies) > 1 {
		return nil, usageError("--id names one event, but there are " + count(len(bodies), "line"))
	}
	events := make([]ingest.Event, len(bodies))
	for i, body := range bodies {
		events[i] = template
		events[i].Body = body
	}
	return events, nil
}
