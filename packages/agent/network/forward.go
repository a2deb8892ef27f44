package network

import (
	"io"
	"net"

	"fastiov/packages/internal/rpc"
)

// Forward connects to a port of the pod's loopback, by IPv4 or else IPv6, and returns the function that carries the connection.
func Forward(port int) (func(io.ReadWriter), error) {
	conn, err := net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		var second error
		if conn, second = net.DialTCP("tcp6", nil, &net.TCPAddr{IP: net.IPv6loopback, Port: port}); second != nil {
			return nil, err
		}
	}
	return func(host io.ReadWriter) {
		defer conn.Close()
		rpc.Join(host, conn)
	}, nil
}
