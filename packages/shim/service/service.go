// Package service answers containerd's sandbox and task APIs for one pod.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	sandboxapi "github.com/containerd/containerd/api/runtime/sandbox/v1"
	taskapi "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/pkg/shutdown"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/ttrpc"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/shim/pod"
	"fastiov/packages/shim/podconfig"
)

// Service is the state that the two APIs share.
type Service struct {
	exit    shutdown.Service
	events  chan event
	options Options
	// roster is held by a departure, and shared by the calls that add, start or remove a container.
	roster sync.RWMutex
	// ended is closed once exitedAt is set.
	ended    chan struct{}
	exitedAt time.Time
	// told ends once containerd has heard why the pod failed, or no longer cares.
	told    context.Context
	setTold context.CancelFunc

	lock sync.Mutex
	// config, encodedConfig and bundle are set by CreateSandbox, pod and startedAt by StartSandbox.
	config        *podconfig.Config
	encodedConfig []byte
	bundle        string
	pod           *pod.Pod
	startedAt     time.Time
	processes     map[agentapi.ProcessID]*process
}

// Options say what kind of pod the shim was started for.
type Options struct {
	// Warm is the guest that the shim had before its pod, or nil.
	Warm      *pod.Warm
	Dedicated bool
}

type event struct {
	topic string
	body  events.Event
}

// New returns a service with no pod yet.
func New(ctx context.Context, publisher events.Publisher, exit shutdown.Service, options Options) *Service {
	s := &Service{exit: exit, options: options, events: make(chan event, 128), ended: make(chan struct{}), processes: map[agentapi.ProcessID]*process{}}
	s.told, s.setTold = context.WithCancel(context.Background())
	// In order, and off the path of the call that caused them.
	go func() {
		for event := range s.events {
			if err := publisher.Publish(ctx, event.topic, event.body); err != nil {
				slog.Warn("containerd did not take an event", "topic", event.topic, "error", err)
			}
		}
	}()
	return s
}

// Server returns a server of both APIs.
func (s *Service) Server(options ...ttrpc.ServerOpt) (*ttrpc.Server, error) {
	server, err := ttrpc.NewServer(append(options, ttrpc.WithUnaryServerInterceptor(codeErrors))...)
	if err == nil {
		sandboxapi.RegisterTTRPCSandboxService(server, sandbox{s})
		taskapi.RegisterTTRPCTaskService(server, tasks{s})
	}
	return server, err
}

// codeErrors gives every error the code that containerd acts on.
func codeErrors(ctx context.Context, unmarshal ttrpc.Unmarshaler, _ *ttrpc.UnaryServerInfo, method ttrpc.Method) (any, error) {
	reply, err := method(ctx, unmarshal)
	if rpc.Code(err) == agentapi.CodeNotFound {
		err = fmt.Errorf("%w: %w", err, errdefs.ErrNotFound)
	}
	return reply, errgrpc.ToGRPC(err)
}

func (s *Service) publish(topic string, body events.Event) { s.events <- event{topic, body} }

// startedPod returns the pod, which may have ended since.
func (s *Service) startedPod() (*pod.Pod, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.pod == nil {
		return nil, fmt.Errorf("there is no sandbox: this runtime runs pods, through the CRI: %w", errdefs.ErrFailedPrecondition)
	}
	return s.pod, nil
}

// awaitEnd returns once containerd may know that the pod is gone. A network that failed behind a
// finished StartSandbox is kept from it for a while: it would refuse to start the first container
// without asking us, and the user would never see the cause.
func (s *Service) awaitEnd(guest *pod.Pod) {
	<-guest.Gone
	s.exitedAt = time.Now()
	if !guest.HadNetwork() && guest.Ticket == nil {
		select {
		case <-s.told.Done():
		case <-time.After(guest.CallTimeout()):
		}
	}
	close(s.ended)
}

func (s *Service) stop(ctx context.Context) error {
	s.setTold()
	if guest, _ := s.startedPod(); guest != nil {
		return guest.Stop(ctx)
	}
	return nil
}
