package consumer

import (
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// step is what to do next with a delivery.
type step struct {
	action action
	delay  time.Duration    // of wait and park
	cause  *message.Outcome // of deadLetter
	result result           // of ack
}

type action uint8

const (
	abandon action = iota
	try
	wait
	park
	deadLetter
	ack
)

// result is why a delivery was acked.
type result uint8

const (
	done result = iota
	duplicate
	parked
	deadLettered
)
