package message

import "testing"

func TestTheVersionIsOneUnlessTheKeyEndsInOne(t *testing.T) {
	for key, want := range map[string]int{
		"evt.user.registered": 1, "evt.user.registered.v2": 2, "evt.v3.user.v12": 12, "evt.v2.user": 1,
		"evt.user.verified": 1, "evt.v": 1, "evt.v0": 1, "evt.v+2": 1, "evt.v99999999999999999999": 1, "": 1,
	} {
		if got := VersionOf(key); got != want {
			t.Errorf("%q: got %d, want %d", key, got, want)
		}
	}
}

func TestTheEnvelopeWinsOverTheRoutingKey(t *testing.T) {
	m := Message{RoutingKey: "a.v2"}
	if m.Type() != "a.v2" || m.Version() != 2 {
		t.Errorf("without an envelope: %q, %d", m.Type(), m.Version())
	}
	m.Headers = []Header{{HeaderType, "b"}, {HeaderVersion, "3"}}
	if m.Type() != "b" || m.Version() != 3 {
		t.Errorf("with one: %q, %d", m.Type(), m.Version())
	}
}
