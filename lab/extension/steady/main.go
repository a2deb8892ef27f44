// steady is a workload for dedicated pods.
//
//	steady echo       returns all that comes to port 7, over TCP and UDP
//	steady ipi        prints the median time, in microseconds, of an IPI to another CPU and its answer
//	steady parallel   prints the seconds that two threads take over work with many barriers
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	run := map[string]func() error{"echo": echo, "ipi": timeIPIs, "parallel": timeParallel}[os.Args[len(os.Args)-1]]
	err := errors.New("usage: steady echo | ipi | parallel")
	if run != nil {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "steady:", err)
		os.Exit(1)
	}
}

func echo() error {
	datagrams, udpErr := net.ListenPacket("udp", ":7")
	listener, tcpErr := net.Listen("tcp", ":7")
	if err := errors.Join(udpErr, tcpErr); err != nil {
		return err
	}
	go func() {
		for buffer := make([]byte, 2048); ; {
			if size, from, err := datagrams.ReadFrom(buffer); err == nil {
				_, _ = datagrams.WriteTo(buffer[:size], from)
			}
		}
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

// onTwoCPUs runs each function on one of the first two CPUs that the process may use.
func onTwoCPUs(first, second func()) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		return errors.Join(err, errors.New("this needs two CPUs"))
	}
	runtime.GOMAXPROCS(3)
	ended, cpu := make(chan error), -1
	for _, work := range []func(){first, second} {
		for cpu++; !allowed.IsSet(cpu); {
			cpu++
		}
		var own unix.CPUSet
		own.Set(cpu)
		go func() {
			runtime.LockOSThread()
			err := unix.SchedSetaffinity(0, &own)
			work()
			ended <- err
		}()
	}
	return errors.Join(<-ended, <-ended)
}

// timeIPIs uses membarrier, which interrupts each CPU that runs a thread of the process, and waits for it.
func timeIPIs() error {
	const barrier, register, samples = 1 << 3, 1 << 4, 2000
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, register, 0, 0); errno != 0 {
		return errno
	}
	var spins atomic.Uint64
	var done atomic.Bool
	var times []time.Duration
	err := onTwoCPUs(func() {
		for range samples {
			// A CPU whose thread is not running just now would get no IPI.
			for before := spins.Load(); spins.Load() == before; {
				continue
			}
			began := time.Now()
			_, _, _ = unix.RawSyscall(unix.SYS_MEMBARRIER, barrier, 0, 0)
			times = append(times, time.Since(began))
		}
		done.Store(true)
	}, func() {
		for !done.Load() {
			spins.Add(1)
		}
	})
	if err == nil {
		slices.Sort(times)
		fmt.Println(float64(times[samples/2]) / float64(time.Microsecond))
	}
	return err
}

// timeParallel has each thread sleep in the kernel until the other has done its step, as a parallel program's barriers do.
func timeParallel() error {
	const steps, work = 2000, 20_000
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	var sink atomic.Uint64
	half := func(fd int) func() {
		return func() {
			value, token := uint64(fd), make([]byte, 1)
			for range steps {
				for range work {
					value = value*6364136223846793005 + 1
				}
				_, _ = unix.Write(fd, token)
				for _, err := unix.Read(fd, token); errors.Is(err, unix.EINTR); _, err = unix.Read(fd, token) {
					continue
				}
			}
			sink.Add(value)
		}
	}
	began := time.Now()
	err = onTwoCPUs(half(pair[0]), half(pair[1]))
	if err == nil {
		fmt.Println(time.Since(began).Seconds())
	}
	return err
}
