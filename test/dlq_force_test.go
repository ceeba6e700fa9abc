package test

import "testing"

func TestForcedReplayHasALetterThatIsThereTwiceHandledOnce(t *testing.T) {
	w := dlqWorld(t, setup{})
	w.exec(`INSERT INTO processed_messages (consumer, message_id) VALUES ('orders', 'twice')`)
	w.dlqPut(dlqKitLetter("twice", "down"), dlqKitLetter("twice", "down"))
	h := w.start()
	// At this rate the first is done before the second is looked at.
	w.dlqSays(0, []string{"replay", "--all", "--force", "--rate", "30/m"}, "Replayed 2")
	eventually(t, "both are settled", func() bool { return h.messages("done")+h.messages("duplicate") == 2 })
	w.wantCalls(1, "twice")
}
