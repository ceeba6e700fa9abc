package config

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTableNamesReadAndPrintAsInSQL(t *testing.T) {
	for _, c := range []struct {
		written string
		want    TableName
		printed string
	}{
		{`Outbox_1$`, TableName{Name: "outbox_1$"}, `outbox_1$`},
		{`"billing"."Outbox"`, TableName{"billing", "Outbox"}, `billing."Outbox"`},
		{`"a.b"`, TableName{Name: "a.b"}, `"a.b"`},
		{`"say ""hi"""`, TableName{Name: `say "hi"`}, `"say ""hi"""`},
		{`user.order`, TableName{"user", "order"}, `"user"."order"`},
		{`"1st"`, TableName{Name: "1st"}, `"1st"`},
		{`ÉTÉ`, TableName{Name: "ÉtÉ"}, `ÉtÉ`},
	} {
		var got TableName
		equal(t, got.parse(c.written), nil)
		equal(t, [2]string{got.Schema, got.Name}, [2]string{c.want.Schema, c.want.Name})
		equal(t, got.String(), c.printed)
	}
}

func TestWhatIsNoTableNameIsRefused(t *testing.T) {
	equal(t, new(TableName).parse(strings.Repeat("a", 63)), nil)
	for _, text := range []string{`a.b.c`, `a.`, `.a`, `""`, `"a`, `"a"b"`, `a b`, `a; drop`, `1a`, "\"\x00\"", "\xff", strings.Repeat("é", 32)} {
		if new(TableName).parse(text) == nil {
			t.Errorf("took %q", text)
		}
	}
}

func TestAPrintedTableNameReadsBackTheSame(t *testing.T) {
	letters := rapid.RuneFrom([]rune(`aAzZ_09$."' ;éÉ表`))
	rapid.Check(t, func(t *rapid.T) {
		want := TableName{
			Schema: rapid.StringOfN(letters, 0, -1, 63).Draw(t, "schema"),
			Name:   rapid.StringOfN(letters, 1, -1, 63).Draw(t, "name"),
		}
		var got TableName
		if err := got.parse(want.String()); err != nil || got != want {
			t.Fatalf("%s reads back as %#v, %v", want, got, err)
		}
	})
}
