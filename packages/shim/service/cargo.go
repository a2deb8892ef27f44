package service

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/api/types/task"
	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/shim/share"
)

// This file has what a container needs in order to move.

// inGuest is the process's id as the agent knows it.
func (p *process) inGuest() agentapi.ProcessID {
	return agentapi.ProcessID{Container: p.cargo.ID, Exec: p.id.Exec}
}

// identify fills in a new container's cargo. While the pod arrives, that is the one of the container whose place it takes.
func (p *process) identify(spec *specs.Spec, root []*types.Mount) error {
	p.cargo = moving.Container{Name: spec.Annotations["io.kubernetes.cri.container-name"], ID: p.id.Container, Volumes: map[string]string{}}
	p.files = moving.Files{ID: string(p.id.Container), Root: writableLayer(root), Volumes: map[string]string{}}
	if p.arrived = p.pod.IsArriving(); !p.arrived {
		return nil
	}
	for _, container := range p.pod.Ticket.Guest.Containers {
		if container.Name == p.cargo.Name {
			p.cargo = container
			return nodeapi.CheckID(string(container.ID))
		}
	}
	return fmt.Errorf("the pod is arriving, and brings no container %.64q", p.cargo.Name)
}

// writableLayer is empty for a snapshot that is no overlay.
func writableLayer(root []*types.Mount) string {
	if len(root) == 1 {
		for _, option := range root[0].Options {
			if folder, found := strings.CutPrefix(option, "upperdir="); found {
				return folder
			}
		}
	}
	return ""
}

// shareVolume returns the volume's path in the guest.
func (p *process) shareVolume(volume share.Volume, destination string) (string, error) {
	name := p.cargo.Volumes[destination]
	if p.arrived && name == "" {
		return "", fmt.Errorf("the container that arrives has no volume at %s", destination)
	}
	if !p.arrived {
		name = ""
	}
	shared, err := p.pod.Share.AddVolume(string(p.cargo.ID), volume, name)
	p.files.Volumes[destination] = volume.Source
	if !p.arrived {
		p.cargo.Volumes[destination] = path.Base(shared)
	}
	return shared, err
}

// containers lists the first process of each.
func (s *Service) containers() (all []*process) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for id, p := range s.processes {
		if id.Exec == "" {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *process) int { return cmp.Compare(a.id.Container, b.id.Container) })
	return all
}

func (p *process) checkMovable(names map[string]bool) error {
	switch status := p.currentStatus(); {
	case status != task.Status_RUNNING:
		return fmt.Errorf("it is %s just now: try again", status)
	case p.files.Root == "":
		return errors.New("its root is no overlay")
	case names[p.cargo.Name]:
		return errors.New("another has the same name")
	}
	names[p.cargo.Name] = true
	return nil
}
