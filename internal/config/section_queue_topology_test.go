package config

import (
	"strings"
	"testing"
)

func twoDeadLetterRoutes(a, b string) string {
	return base + "exchanges: {others: [{name: f, type: fanout}, {name: h, type: headers}, {name: t, type: topic}]}\n" +
		"queues: [{name: a, webhook: 'http://h', dead-letter: {" + a + "}}, {name: b, dead-letter: {" + b + "}}]"
}

func TestQueuesThatWouldGetEachOthersDeadLettersAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"exchange: dlx, key: dead", "exchange: dlx, key: dead", "the same key"},
		{"key: dead, declare: false", "key: dead, declare: false", "the same key"},
		{"", "exchange: krizaka.dlx, key: a.dlq", "the same key"},
		{"exchange: f", "exchange: f", "a fanout exchange"},
		{"exchange: amq.fanout", "exchange: amq.fanout", "a fanout exchange"},
		{"exchange: h", "exchange: h, declare: false", "a headers exchange"},
		{"exchange: t, key: '#'", "exchange: t", "wildcard"},
		{"exchange: krizaka.events", "exchange: krizaka.events, key: '*.dlq'", "wildcard"},
	} {
		got := refusal(t, twoDeadLetterRoutes(c[0], c[1]))
		for _, want := range []string{"queues[1]: ", "with queues[0]", c[2], "under arguments"} {
			contains(t, got, want)
		}
		equal(t, strings.Count(got, "\n"), 0)
	}
}

func TestDeadLetterRoutesThatStayApartAreAccepted(t *testing.T) {
	for _, c := range [][2]string{
		{"exchange: dlx", "exchange: dlx"},
		{"exchange: one, key: dead", "exchange: two, key: dead"},
		{"exchange: f", ""},
		{"key: '#'", ""},
		{"exchange: t, key: a.*", "exchange: t, key: b.*"},
		{"exchange: h, declare: false", "exchange: h, declare: false"},
	} {
		mustLoad(t, twoDeadLetterRoutes(c[0], c[1]))
	}
	// With no handler, there is none to call wrongly.
	mustLoad(t, base+"queues: [{name: a, dead-letter: {key: dead}}, {name: b, dead-letter: {key: dead}}]")
}
