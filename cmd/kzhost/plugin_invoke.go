package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/ingest"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/plugindev"
)

const errNoBody = usageError("give a BODY, such as '{}', or - to read standard input, or --file FILE")

// invoke holds the flags of `plugin invoke`.
type invoke struct {
	template        message.Message
	file            string
	connect, asJSON bool
}

func (a *app) pluginInvokeCommand() *cobra.Command {
	var in invoke
	cmd := &cobra.Command{
		Use:   "invoke [QUEUE] BODY|-|--file FILE",
		Short: "Call a queue's plugin on a sample, and print what it would do",
		Long: "Call a queue's plugin as a host would, once for a body or for each of JSON Lines, and print its\n" +
			"outcome, log, statements and events. The lines may be those of `dlq export`. It needs no server, calls no\n" +
			"webhook and commits nothing, but the plugin's own HTTP calls are real. QUEUE may be left out if only one\n" +
			"has a plugin. It exits with 1 unless every call is done.",
		Example: "  kzhost plugin invoke '{\"text\": \"hello\"}'\n  kzhost plugin invoke ledger.credits --file samples.jsonl --connect\n" +
			"  kzhost dlq export ledger.credits --limit 1 | kzhost plugin invoke ledger.credits -",
		ValidArgsFunction: a.completeQueues,
		Args:              cobra.MaximumNArgs(2),
		RunE:              func(cmd *cobra.Command, args []string) error { return in.run(cmd, a.configPath, args) },
	}
	flags := cmd.Flags()
	flags.StringVar(&in.file, "file", "", "read the body, or JSON Lines, from this `FILE`")
	flags.StringVar(&in.template.RoutingKey, "type", "", "the message's `TYPE` and routing key (default: one that reaches a plugin)")
	flags.StringVar(&in.template.ID, "id", "", "the message `ID` of a single body (default: a new UUID)")
	flags.IntVar(&in.template.Attempt, "attempt", 1, "call as for attempt `N`")
	flags.Func("header", "add a header, as `NAME=VALUE`; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		in.template.Headers = append(in.template.Headers, message.Header{Name: name, Value: value})
		return nil
	})
	flags.BoolVar(&in.connect, "connect", false, "answer queries from database.url, and run the effects there in a transaction that is rolled back")
	flags.BoolVar(&in.asJSON, "json", false, "print one JSON object for each call")
	return cmd
}

func (in *invoke) run(cmd *cobra.Command, configPath string, args []string) error {
	var body, queue string
	if in.file == "" && len(args) > 0 {
		body, args = args[len(args)-1], args[:len(args)-1]
	}
	switch {
	case in.template.Attempt < 1:
		return usageError("--attempt must be 1 or more")
	case len(args) > 1:
		return usageError("give a BODY or --file, not both")
	case len(args) == 1:
		queue = args[0]
	}
	cfg, err := config.LoadOffline(configPath, os.Environ())
	if err != nil {
		return err
	}
	if in.file == "" && (body == "" || slices.ContainsFunc(cfg.Queues, func(q config.Queue) bool { return q.Name == body })) {
		return errNoBody
	}
	q, err := plugindev.Queue(cfg, queue)
	if err != nil {
		return err
	}
	// Only now is it known which secrets the calls need.
	used := cfg.PluginSettings(q.Name)
	if in.connect {
		used = append(used, "database.url", "outbox")
	}
	if cfg, err = config.LoadOffline(configPath, os.Environ(), used...); err != nil {
		return err
	}
	q, _ = cfg.Queue(q.Name)
	bodies, err := in.readBodies(body)
	if err != nil {
		return err
	}
	messages, err := in.messages(cmd, cfg, q, bodies)
	if err != nil {
		return err
	}

	notDone := 0
	err = plugindev.Invoke(cmd.Context(), cfg, q, in.connect, messages, func(call plugindev.Invocation) {
		if !call.Done() {
			notDone++
		}
		if in.asJSON {
			printJSON(call)
		} else {
			printInvocation(call)
		}
	})
	if err == nil && notDone > 0 {
		err = fmt.Errorf("%d of %s not done", notDone, count(len(messages), "call"))
	}
	return err
}

// messages makes a message of each body, or line of `dlq export`.
func (in *invoke) messages(cmd *cobra.Command, cfg *config.Config, q config.Queue, lines [][]byte) (messages []*message.Message, err error) {
	given := cmd.Flags().Changed
	switch {
	case in.template.ID != "" && len(lines) > 1:
		return nil, usageError("--id names one message, but there are " + count(len(lines), "line"))
	case (given("id") || given("type") || given("header")) && slices.ContainsFunc(lines, plugindev.IsExported):
		return nil, usageError("--id, --type and --header are for a sample; a dead letter brings its own")
	case given("id") && q.MessageID.Source == message.FromBody:
		return nil, usageError("this queue reads the id from the body, at " + q.MessageID.Name + "; put it there, not in --id")
	}
	messages = make([]*message.Message, len(lines))
	for i, line := range lines {
		if plugindev.IsExported(line) {
			if messages[i], err = plugindev.Exported(q, line, in.template.Attempt); err != nil {
				return nil, fmt.Errorf("the plugin was not called: dead letter %d: %w", i+1, err)
			}
			continue
		}
		m := in.template
		if m.Body = line; !given("id") {
			m.ID = uuid.NewString()
		}
		messages[i] = plugindev.Sample(cfg, q, m)
	}
	return messages, nil
}

func (in *invoke) readBodies(body string) ([][]byte, error) {
	var input io.Reader = strings.NewReader(body)
	if in.file != "" {
		file, err := os.Open(in.file)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	} else if body == "-" {
		input = os.Stdin
	}
	bodies, err := ingest.ReadBodies(input)
	if err != nil {
		return nil, fmt.Errorf("the plugin was not called: %w", err)
	}
	return bodies, nil
}

func printInvocation(call plugindev.Invocation) {
	result := func(rows *int64) {
		if rows != nil {
			printField("", "=> "+count(int(*rows), "row")+", rolled back")
		}
	}
	fmt.Printf("%s: %s %s\n", call.Outcome, printable(call.Type, ""), printable(call.ID, ""))
	printField("reason", call.Reason)
	printField("retry after", call.RetryAfter)
	printField("stack", call.Stack)
	for _, line := range call.Logs {
		words := []string{line.Level, line.Message}
		for _, key := range slices.Sorted(maps.Keys(line.Attrs)) {
			words = append(words, key+"="+strconv.Quote(line.Attrs[key]))
		}
		printField("log", strings.Join(words, " "))
	}
	for _, s := range call.Statements {
		printField("statement", s.Name+": "+s.SQL)
		for i, arg := range s.Args {
			text := "NULL"
			if arg != nil {
				text = "'" + printable(strings.ReplaceAll(*arg, "'", "''"), "") + "'"
			}
			printField("", fmt.Sprintf("$%d = %s", i+1, text))
		}
		result(s.Rows)
	}
	for _, e := range call.Events {
		printField("event", fmt.Sprintf("%s, version %d: %s", e.Type, e.Version, e.Body))
		result(e.Rows)
	}
}
