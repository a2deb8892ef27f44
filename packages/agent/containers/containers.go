// Package containers keeps a pod's containers and their processes. crun does the OCI work.
package containers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

// Set is the containers of the pod. The shim has checked every id, and keeps them unique.
type Set struct {
	crun      crun
	sharePIDs func() error
	mounts    sharedMounts

	lock      sync.Mutex
	processes map[agentapi.ProcessID]*process
	// standby waits in a copy of a template, until it becomes the container fromStandby.
	standby     *standby
	fromStandby agentapi.ContainerID
}

// NewSet returns an empty set.
func NewSet(children *reaper.Reaper) *Set {
	return &Set{
		crun:      crun{children},
		sharePIDs: sync.OnceValue(func() error { return makePIDNamespace(children) }),
		mounts:    sharedMounts{volumes: map[agentapi.ContainerID][]string{}},
		processes: map[agentapi.ProcessID]*process{},
	}
}

// Rehearse does once, in a template, what the first container of each copy would wait for.
func (s *Set) Rehearse() (err error) {
	if err := enableControllers(); err != nil {
		return err
	}
	// The kernel rewrites its own code for the first cgroup that counts memory or filters devices, and again after the last.
	if err := makeFilteredCgroup(filepath.Join(cgroupRoot, "_rehearsal")); err != nil {
		return err
	}
	s.standby, err = s.crun.standBy()
	return err
}

const cgroupRoot = "/sys/fs/cgroup"

// enableControllers gives containers all that this kernel has.
func enableControllers() error {
	names, err := os.ReadFile(cgroupRoot + "/cgroup.controllers")
	if err != nil {
		return err
	}
	return os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+"+strings.Join(strings.Fields(string(names)), " +")), 0)
}

func cgroupOf(id agentapi.ContainerID) string { return filepath.Join(cgroupRoot, id.CgroupPath()) }

func cgroupFile(id agentapi.ContainerID, name string) string {
	return filepath.Join(cgroupOf(id), name)
}

// nameOf returns what crun calls a container.
func (s *Set) nameOf(id agentapi.ContainerID) string {
	s.lock.Lock()
	defer s.lock.Unlock()
	if id == s.fromStandby {
		return standbyName
	}
	return string(id)
}

// takeStandby returns nil unless the standby can make this container. No later one gets it either way.
func (s *Set) takeStandby(in agentapi.CreateRequest) *standby {
	s.lock.Lock()
	defer s.lock.Unlock()
	waiting := s.standby
	s.standby = nil
	if waiting == nil {
		return nil
	}
	if in.Stdio != usualStdio {
		go waiting.dismiss()
		return nil
	}
	s.fromStandby = in.Container
	return waiting
}

// Create prepares a container, up to the moment before its command runs.
func (s *Set) Create(in agentapi.CreateRequest) error {
	if in.SharePIDs {
		if err := s.sharePIDs(); err != nil {
			return fmt.Errorf("making the pod's PID namespace: %w", err)
		}
	}
	s.mounts.hold(in.Container, in.Volumes)
	child, streams, err := s.create(in)
	if err != nil {
		return errors.Join(err, s.removeFiles(in.Container))
	}
	s.follow(agentapi.ProcessID{Container: in.Container}, child, streams)
	return nil
}

func (s *Set) create(in agentapi.CreateRequest) (*reaper.Child, *stdio, error) {
	if in.StandardDevices {
		if err := makeFilteredCgroup(cgroupOf(in.Container)); err != nil {
			return nil, nil, err
		}
	}
	waiting := s.takeStandby(in)
	name := s.nameOf(in.Container)
	err := os.MkdirAll(bundleOf(name), 0o700)
	if err == nil {
		err = os.WriteFile(configOf(name), in.Config, 0o600)
	}
	switch {
	case err == nil && waiting != nil:
		return waiting.create(in.Config)
	case err == nil:
		return s.crun.create(name, in.Stdio)
	case waiting != nil:
		waiting.dismiss()
	}
	return nil, nil, err
}

// Start runs a created container's command.
func (s *Set) Start(id agentapi.ContainerID) error { return s.crun.start(s.nameOf(id)) }

// Pause freezes a container.
func (s *Set) Pause(id agentapi.ContainerID) error { return s.crun.run(nil, "pause", s.nameOf(id)) }

// Resume thaws a container.
func (s *Set) Resume(id agentapi.ContainerID) error { return s.crun.run(nil, "resume", s.nameOf(id)) }

// Update changes a container's limits.
func (s *Set) Update(in agentapi.UpdateRequest) error {
	return s.crun.run(&document{"--resources", in.Resources}, "update", s.nameOf(in.Container))
}

// Stats returns those of a container's cgroup files that tell its use and its limits.
func (s *Set) Stats(_ context.Context, id agentapi.ContainerID) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range agentapi.StatsFiles {
		text, err := os.ReadFile(cgroupFile(id, name))
		if err != nil {
			return nil, rpc.Errorf(agentapi.CodeNotFound, "container %s has no statistics: %v", id, err)
		}
		files[name] = string(text)
	}
	return files, nil
}

// Delete forgets a process, or a whole container.
func (s *Set) Delete(id agentapi.ProcessID) error {
	s.lock.Lock()
	for other, process := range s.processes {
		if other == id || id.Exec == "" && other.Container == id.Container {
			process.stdio.close()
			delete(s.processes, other)
		}
	}
	s.lock.Unlock()
	if id.Exec != "" {
		return nil
	}
	return errors.Join(s.crun.run(nil, "delete", "--force", s.nameOf(id.Container)), s.removeFiles(id.Container))
}

func (s *Set) removeFiles(id agentapi.ContainerID) error {
	s.mounts.release(id)
	// crun removes the cgroup only of a container that it has made.
	_ = unix.Rmdir(cgroupOf(id))
	return os.RemoveAll(bundleOf(s.nameOf(id)))
}

func signalAll(id agentapi.ContainerID, signal unix.Signal) error {
	if signal == unix.SIGKILL {
		return os.WriteFile(cgroupFile(id, "cgroup.kill"), []byte("1"), 0)
	}
	pids, err := os.ReadFile(cgroupFile(id, "cgroup.procs"))
	for word := range strings.FieldsSeq(string(pids)) {
		if pid, _ := strconv.Atoi(word); pid > 1 {
			_ = unix.Kill(pid, signal)
		}
	}
	return err
}

func wasOOMKilled(id agentapi.ContainerID) bool {
	events, err := os.ReadFile(cgroupFile(id, "memory.events"))
	return err == nil && !strings.Contains(string(events), "\noom_kill 0\n")
}
