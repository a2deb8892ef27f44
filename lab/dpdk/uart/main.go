// uart DEVICE TEXT drives the kernel's sample of a mediated device, a serial port that receives what it sends.
// It prints what it found waiting, and what came back of the text. It then leaves the text in the port.
package main

import (
	"fmt"
	"os"

	"fastiov/lab/internal/vfio"
)

// The registers of a 16550.
const data, lineStatus, dataReady = 0, 5, 1

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: uart DEVICE TEXT")
		os.Exit(2)
	}
	port, err := vfio.Open(os.Args[1])
	check(err)
	found := receive(port)
	send(port, os.Args[2])
	echo := receive(port)
	send(port, os.Args[2])
	fmt.Printf("found %q, and got %q\n", found, echo)
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "uart:", err)
		os.Exit(1)
	}
}

func send(port *os.File, text string) {
	for i := range len(text) {
		_, err := port.WriteAt([]byte{text[i]}, data)
		check(err)
	}
}

func receive(port *os.File) (text []byte) {
	read := func(register int64) byte {
		var value [1]byte
		_, err := port.ReadAt(value[:], register)
		check(err)
		return value[0]
	}
	// A port that is not there reads as all ones.
	for len(text) < 32 && read(lineStatus)&dataReady != 0 {
		text = append(text, read(data))
	}
	return text
}
