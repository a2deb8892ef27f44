// Package vswitch has Open vSwitch carry the tenant networks. Each tenant has one port, on which its pods' taps sit.
package vswitch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/taps"
)

const (
	bridge = nodeapi.SoftwareLinks + "switch"
	tunnel = nodeapi.SoftwareLinks + "vxlan"
	// control is a socket of ovs-vswitchd's, whose end tells of its death.
	control   = "/run/openvswitch/switch.ctl"
	reconnect = 500 * time.Millisecond
	// retry is the further pause after a switch has refused its settings.
	retry = 3 * time.Second
)

var errDown = errors.New("the switch of the tenant networks is not running: see `systemctl status fastiov-switch`")

// Switch knows what Open vSwitch should hold, and gives it all of that whenever it may have lost any.
type Switch struct {
	tenants []config.SoftwareNetwork
	timeout time.Duration

	// changing orders the commands, and guards the two maps. It is taken before mu.
	changing sync.Mutex
	// departed has the taps whose connections may still be tracked. Both are by slot.
	pods, departed map[int]taps.Tap

	mu sync.Mutex
	// problem is nil while the switch is set up, and only then is ready closed.
	problem error
	ready   chan struct{}
	// session is the connection to control. Closing it has Run set the switch up again.
	session io.Closer
}

// New takes the tenants among the networks, and their pods among the taps. timeout bounds each command.
func New(networks []config.SoftwareNetwork, leased []taps.Tap, timeout time.Duration) *Switch {
	s := &Switch{timeout: timeout, pods: map[int]taps.Tap{}, departed: map[int]taps.Tap{}, problem: errDown, ready: make(chan struct{})}
	s.tenants = slices.DeleteFunc(slices.Clone(networks), func(n config.SoftwareNetwork) bool { return n.Kind != config.Tenant })
	for _, tap := range leased {
		if tap.Kind == config.Tenant {
			s.pods[tap.Slot] = tap
		}
	}
	return s
}

func portName(vni int) string { return nodeapi.SoftwareLinks + "t" + strconv.Itoa(vni) }

// Port implements taps.Switch.
func (s *Switch) Port(vni int) string { return portName(vni) }

// Run keeps the switch set up until ctx ends. ovs-vswitchd forgets its flows when it restarts.
func (s *Switch) Run(ctx context.Context) {
	for len(s.tenants) > 0 {
		pause := reconnect
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", control); err == nil {
			if err := s.attend(ctx, conn); err != nil {
				slog.Error("setting the switch up", "error", err)
				pause += retry
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// attend sets the switch up, and returns when that must be done again.
func (s *Switch) attend(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s.changing.Lock()
	err := s.setUp(ctx)
	s.report(err, conn)
	s.changing.Unlock()
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, conn)
	s.report(errDown, nil)
	return nil
}

func (s *Switch) report(problem error, session io.Closer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if problem == nil {
		close(s.ready)
	} else if s.problem == nil {
		s.ready = make(chan struct{})
		_ = s.session.Close()
	}
	s.problem, s.session = problem, session
}

// Check implements taps.Switch.
func (s *Switch) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.problem
}

// Await implements taps.Switch.
func (s *Switch) Await(ctx context.Context) error {
	s.mu.Lock()
	ready := s.ready
	s.mu.Unlock()
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return errors.Join(s.Check(), ctx.Err())
	}
}

// setUp changes nothing that is right already, so that no running pod notices. changing is held.
func (s *Switch) setUp(ctx context.Context) error {
	// Without fail_mode, a switch that has lost its flows would join all tenants.
	listed, err := s.run(ctx, "", "ovs-vsctl", "--may-exist", "add-br", bridge, "--", "set", "bridge", bridge, "fail_mode=secure", "--", "list-ports", bridge)
	if err != nil {
		return err
	}
	var command []string
	unwanted := strings.Fields(listed)
	addPort := func(name string, settings ...string) {
		command = slices.Concat(command, []string{"--", "--may-exist", "add-port", bridge, name, "--", "set", "interface", name}, settings)
		unwanted = slices.DeleteFunc(unwanted, func(port string) bool { return port == name })
	}
	addPort(tunnel, "type=vxlan", "options:remote_ip=flow", "options:key=flow", fmt.Sprint("options:dst_port=", nodeapi.TunnelPort))
	var all flows
	all.WriteString("delete\n")
	for _, tenant := range s.tenants {
		addPort(portName(tenant.VNI), "type=internal", fmt.Sprint("mtu_request=", tenant.MTU))
		all.addTenant(tenant)
	}
	for _, name := range unwanted {
		command = append(command, "--", "del-port", bridge, name)
	}
	if _, err := s.run(ctx, "", "ovs-vsctl", command...); err != nil {
		return err
	}
	for _, tenant := range s.tenants {
		link, err := netlink.LinkByName(portName(tenant.VNI))
		if err == nil {
			err = taps.Raise(link)
		}
		if err != nil {
			return fmt.Errorf("the port of %s: %w", tenant.Name, err)
		}
	}
	for _, tap := range s.pods {
		all.addPod(tap)
	}
	if err := s.change(ctx, all.String()); err != nil {
		return err
	}
	for _, tap := range s.departed {
		err = errors.Join(err, s.forgetConnections(ctx, tap))
	}
	return err
}

// Attach implements taps.Switch.
func (s *Switch) Attach(ctx context.Context, tap taps.Tap) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	// The slot's last pod may have gone while the switch was down.
	if err := errors.Join(s.forgetConnections(ctx, tap), s.boundConnections(ctx, tap)); err != nil {
		return err
	}
	s.pods[tap.Slot] = tap
	var own flows
	own.addPod(tap)
	return s.change(ctx, own.String())
}

// Detach implements taps.Switch. If the switch fails, it is set up again without the tap.
func (s *Switch) Detach(ctx context.Context, tap taps.Tap) {
	s.changing.Lock()
	defer s.changing.Unlock()
	delete(s.pods, tap.Slot)
	if tap.Group.Filters() {
		s.departed[tap.Slot] = tap
	}
	if s.Check() != nil {
		return
	}
	if err := errors.Join(s.change(ctx, fmt.Sprintf("delete cookie=%d/-1\n", zone(tap))), s.forgetConnections(ctx, tap)); err != nil {
		slog.Warn("the switch is set up again", "error", err)
		s.report(err, nil)
	}
}

func (s *Switch) forgetConnections(ctx context.Context, tap taps.Tap) error {
	if !tap.Group.Filters() {
		return nil
	}
	_, err := s.run(ctx, "", "ovs-ofctl", "ct-flush-zone", bridge, strconv.Itoa(zone(tap)))
	if err == nil {
		delete(s.departed, tap.Slot)
	}
	return err
}

// boundConnections keeps one pod from filling the node's table. The kernel holds the bound, so it outlasts the switch.
func (s *Switch) boundConnections(ctx context.Context, tap taps.Tap) error {
	if !tap.Group.Filters() {
		return nil
	}
	_, err := s.run(ctx, "", "ovs-appctl", "--target", control, "dpctl/ct-set-limits", fmt.Sprintf("zone=%d,limit=%d", zone(tap), tap.MaxConnections))
	return err
}

// change applies all of its lines at one instant, or none.
func (s *Switch) change(ctx context.Context, lines string) error {
	_, err := s.run(ctx, lines, "ovs-ofctl", "--bundle", "add-flows", bridge, "-")
	return err
}

func (s *Switch) run(ctx context.Context, input, program string, arguments ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, arguments...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.500s", program, errors.Join(ctx.Err(), err), bytes.TrimSpace(complaints.Bytes()))
	}
	return string(output), nil
}
