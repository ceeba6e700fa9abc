package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/plugindev"
)

func (a *app) pluginCommand() *cobra.Command {
	return group("plugin", "Write, build and try a WASM plugin", pluginNewCommand(), pluginBuildCommand(), a.pluginInvokeCommand())
}

const nextSteps = `Wrote %[1]s, a plugin that inserts one row for each message. Next:

  cd %[1]s
  go test                                  # test it, with no host
  kzhost plugin build                      # compile it to plugin.wasm
  kzhost plugin invoke --file sample.json  # call it, and see what it would do
  kzhost dev --sql schema.sql              # run it on private servers
`

func pluginNewCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "new NAME",
		Short:   "Write a Go plugin, its test and its kzhost.yaml into a new folder",
		Example: "  kzhost plugin new notes",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := plugindev.New(args[0]); err != nil {
				return err
			}
			fmt.Printf(nextSteps, printable(args[0], ""))
			return nil
		},
	}
}

func pluginBuildCommand() *cobra.Command {
	var out string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "build [DIR]",
		Short: "Compile the Go plugin in a folder to plugin.wasm",
		Long: "Compile the Go plugin in DIR, or in this folder, and print its size and sha256.\n" +
			"The same source and Go version give the same bytes, so wasm.sha256 can pin them.",
		Example: "  kzhost plugin build\n  kzhost plugin build plugins/ledger -o dist/ledger.wasm",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "."
			if len(args) == 1 {
				dir = args[0]
			}
			if out = cmp.Or(out, filepath.Join(dir, "plugin.wasm")); filepath.Ext(out) != ".wasm" {
				return usageError("-o must name a file that ends in .wasm")
			}
			module, err := plugindev.Build(cmd.Context(), dir, out)
			if err != nil {
				return err
			}
			if asJSON {
				printJSON(module)
			} else {
				fmt.Printf("Built %s (%.1f MiB)\nsha256: %s\n", printable(module.Path, ""), float64(module.Size)/(1<<20), module.SHA256)
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "write the plugin to this `FILE` (default: DIR/plugin.wasm)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the path, size and sha256 as JSON")
	return cmd
}
