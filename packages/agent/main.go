// The agent is PID 1 in a pod's guest. It does what the shim asks, each call on a goroutine of its own.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/boot"
	"fastiov/packages/agent/console"
	"fastiov/packages/agent/containers"
	"fastiov/packages/agent/network"
	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

func main() {
	run := serve
	if os.Args[0] == containers.PauseName {
		run = containers.HoldPIDNamespace
	}
	// When PID 1 exits the kernel panics, QEMU quits, and the shim reports the console's last lines.
	fmt.Fprintln(os.Stderr, "agent:", run())
	os.Exit(1)
}

func serve() error {
	ctx := context.Background()
	if os.Getpid() != 1 {
		return errors.New("must be the init of a guest")
	}
	if err := boot.Prepare(); err != nil {
		return err
	}
	// With a spare processor, a call need not wait for Go's monitor to get past another's system call.
	runtime.GOMAXPROCS(2)
	listener, err := agentapi.Listen(agentapi.Port)
	if err != nil {
		return err
	}
	children := reaper.Start()
	set := containers.NewSet(children)
	rehearse := sync.OnceValue(func() error {
		rehearseJSON()
		return errors.Join(set.Rehearse(), boot.MapProgram())
	})
	server := methods(set, &console.Console{Children: children})
	handle(server, agentapi.Warm, func(in agentapi.Network) error {
		_, err := network.LoadDrivers(in)
		return errors.Join(err, rehearse(), boot.Warm(), set.Trial(ctx), network.Trial())
	})
	err = boot.Report(ctx, func(welcome agentapi.Welcome) error {
		network.LoadDriversAhead(welcome.DeviceAliases)
		if welcome.VFIO {
			return errors.Join(network.LoadVFIO(), rehearse())
		}
		return rehearse()
	})
	if err != nil {
		return err
	}
	for {
		conn, err := listener.AcceptFrom(ctx, unix.VMADDR_CID_HOST)
		if err != nil {
			return err
		}
		go server.ServeCalls(conn)
	}
}

// rehearseJSON has encoding/json study the types of a start's calls, as it does at the first use of each.
func rehearseJSON() {
	_, _ = json.Marshal([]any{agentapi.Pod{}, agentapi.Network{}, agentapi.CreateRequest{}, agentapi.AttachRequest{}, agentapi.Growth{}, []agentapi.DeviceNode{}})
}

func methods(set *containers.Set, shell *console.Console) rpc.Server {
	server := rpc.Server{}
	handle(server, agentapi.Setup, func(pod agentapi.Pod) error {
		shell.Enabled.Store(pod.DebugConsole)
		return boot.Setup(pod)
	})
	agentapi.Console.Handle(server, shell.Open)
	agentapi.Forward.Handle(server, network.Forward)
	agentapi.LoadDrivers.Handle(server, func(_ context.Context, in agentapi.Network) ([]agentapi.DeviceNode, error) {
		return network.LoadDrivers(in)
	})
	agentapi.ConfigureNetwork.Handle(server, func(ctx context.Context, in agentapi.Network) (rpc.Empty, error) {
		return rpc.Empty{}, network.Configure(ctx, in)
	})
	agentapi.Grow.Handle(server, func(ctx context.Context, in agentapi.Growth) (rpc.Empty, error) {
		return rpc.Empty{}, boot.Grow(ctx, in)
	})
	handle(server, agentapi.Ping, func(rpc.Empty) error { return nil })
	agentapi.Processes.Handle(server, func(context.Context, rpc.Empty) ([]int, error) { return boot.Processes() })
	handleMoves(server, set)
	handle(server, agentapi.Create, set.Create)
	handle(server, agentapi.Start, set.Start)
	handle(server, agentapi.Pause, set.Pause)
	handle(server, agentapi.Resume, set.Resume)
	handle(server, agentapi.Update, set.Update)
	handle(server, agentapi.Exec, set.Exec)
	handle(server, agentapi.Signal, set.Signal)
	handle(server, agentapi.Resize, set.Resize)
	handle(server, agentapi.Delete, set.Delete)
	agentapi.Stats.Handle(server, set.Stats)
	agentapi.Wait.Handle(server, set.Wait)
	agentapi.Attach.Handle(server, set.Attach)
	return server
}

func handleMoves(server rpc.Server, set *containers.Set) {
	handle(server, agentapi.FailOver, network.FailOver)
	handle(server, agentapi.Unplug, func(in agentapi.Device) error { return errors.Join(network.Unplug(in), boot.ForgetFiles()) })
	handle(server, agentapi.Arrive, func(in agentapi.Arrival) error {
		set.EndExecs()
		return errors.Join(network.FailOver(in.Device), boot.Arrive(in.Seed))
	})
	agentapi.FailBack.Handle(server, func(ctx context.Context, in agentapi.Device) (rpc.Empty, error) {
		return rpc.Empty{}, network.FailBack(ctx, in)
	})
}

// handle registers a method that has no reply and waits for nothing.
func handle[Request any](server rpc.Server, method rpc.Method[Request, rpc.Empty], do func(Request) error) {
	method.Handle(server, func(_ context.Context, in Request) (rpc.Empty, error) { return rpc.Empty{}, do(in) })
}
