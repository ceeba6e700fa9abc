package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/kzhost/kzhost/internal/ops"
)

// filterFlags adds the flags that pick what a command takes. An unset shell variable,
// or a second value, must not change what a drop takes without a word.
type filterFlags struct{ cmd *cobra.Command }

func (f filterFlags) add(name, usage string, set func(string) error) {
	f.cmd.Flags().Func(name, usage, func(text string) error {
		switch {
		case text == "":
			return errors.New("it is empty")
		case f.cmd.Flags().Changed(name):
			return errors.New("it can be given only once")
		}
		return set(text)
	})
}

func (f filterFlags) text(into *string, name, usage string) {
	f.add(name, usage, func(text string) error {
		*into = text
		return nil
	})
}

func (f filterFlags) moment(into *time.Time, name, usage string) {
	f.add(name, usage, func(text string) (err error) {
		*into, err = ops.ParseTime(text, time.Now())
		return err
	})
}

func (f filterFlags) limit(into *int) {
	f.add("limit", "only the first `N` that match", func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < 1 {
			return errors.New("it must be 1 or more")
		}
		return nil
	})
}

// only adds --only FILE, which limits a change to the letters or rows that an earlier command
// printed to that file. It calls add with each line. Add appends what the line names, if anything,
// to *into, and reports whether the line is one that the earlier command could have printed.
func only[Line, Name any](f filterFlags, into *[]Name, printedBy string, add func(Line) bool) {
	f.add("only", "only those in this `FILE`, as written by "+printedBy, func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		*into = []Name{} // an empty file picks nothing
		for n, lines := 1, json.NewDecoder(file); ; n++ {
			var line Line
			err := lines.Decode(&line)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil || !add(line) {
				return fmt.Errorf("line %d is not from this version's %s", n, printedBy)
			}
		}
	})
}
