package daemon

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// The kernel gives outgoing connections ports from 32768 up (49152 on macOS). One of those could
// take a server's port while a test has the server down, so servers get ports below that range.
const (
	firstPort = 10000
	lastPort  = 32767
	portTries = 200
)

// port is a TCP port that no other Home, in any process, will choose: holding
// the UDP port of the same number is the lock.
type port struct {
	number      int
	reservation net.PacketConn
}

// Address returns the loopback address of a port.
func Address(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func reservePort() (p port, err error) {
	for range portTries {
		if p, err = reserve(firstPort + rand.IntN(lastPort-firstPort+1)); err == nil {
			return p, nil
		}
	}
	return port{}, fmt.Errorf("no free port between %d and %d: %w", firstPort, lastPort, err)
}

func reserve(number int) (port, error) {
	reservation, err := net.ListenPacket("udp", Address(number))
	if err != nil {
		return port{}, err
	}
	listener, err := net.Listen("tcp", Address(number))
	if err != nil {
		reservation.Close()
		return port{}, err
	}
	listener.Close()
	return port{number: number, reservation: reservation}, nil
}
