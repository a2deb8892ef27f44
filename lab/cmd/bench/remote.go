package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"

	"fastiov/lab/node"
)

// remoteFolder holds the benchmark's tool on a real node, and the files that it will put back.
const remoteFolder = "/var/tmp/fastiov-bench"

// remote is a real node, reached as root over SSH.
type remote struct {
	destination, sshConfig string
	peer                   netip.Addr
}

// Command implements node.Shell.
func (r remote) Command(ctx context.Context, shellCommand string) *exec.Cmd {
	arguments := []string{"-o", "BatchMode=yes", "--", r.destination, "PATH=" + remoteFolder + ":$PATH\n" + shellCommand}
	if r.sshConfig != "" {
		arguments = append([]string{"-F", r.sshConfig}, arguments...)
	}
	command := exec.CommandContext(ctx, "ssh", arguments...)
	command.WaitDelay = 5 * time.Second
	return command
}

// borrow refuses a node that is in use, and leaves a script that undoes all that the benchmark changes.
const borrow = `[ ! -e ` + remoteFolder + ` ] || { echo "another run is under way, or was cut off: run ` + remoteFolder + `/restore" >&2; exit 1; }
	pods=$(crictl pods --quiet)
	[ -z "$pods" ] || { echo "the node has pods, and the benchmark would remove them" >&2; exit 1; }
	lists=(/etc/cni/fastiov.d/*.conflist)
	mkdir -m 700 ` + remoteFolder + `; cd ` + remoteFolder + `
	cp -a "$lists" network
	[ ! -e /etc/fastiov/node.toml ] || cp -a /etc/fastiov/node.toml .
	[ ! -e /var/lib/fastiov/tuned-limits.json ] || cp -a /var/lib/fastiov/tuned-limits.json .
	cat >restore <<-END
		#!/bin/bash -e
		cd ` + remoteFolder + `
		[ ! -x labtool ] || ./labtool remove
		cp -a network ${lists@Q}
		if [ -e node.toml ]; then cp -a node.toml /etc/fastiov/; else rm -f /etc/fastiov/node.toml; fi
		if [ -e tuned-limits.json ]; then cp -a tuned-limits.json /var/lib/fastiov/; else rm -f /var/lib/fastiov/tuned-limits.json; fi
		systemctl reset-failed 'fastiov-*'
		systemctl restart fastiov-pools fastiov-node fastiov-warm
		rm -rf ` + remoteFolder + ` ` + node.OriginalNetwork + `
	END
	chmod +x restore
	echo "$lists"`

func (r remote) open(ctx context.Context, _ experiment) (s *site, err error) {
	s = &site{Node: node.Node{Shell: r}, peer: r.peer, peerCommand: exec.CommandContext, facts: machineFacts{Accelerator: "none"}}
	s.close = func(ctx context.Context) error {
		_, err := s.Run(ctx, remoteFolder+"/restore", nil)
		return err
	}
	if s.NetworkFile, err = s.Run(ctx, borrow, nil); err != nil {
		return nil, err
	}
	err = errors.Join(
		s.send(ctx, "out/lab-extension/usr/bin/labtool", "install -m 755 /dev/stdin "+remoteFolder+"/labtool"),
		s.send(ctx, "out/lab-extension/usr/share/fastiov-lab/images/busybox.tar", importImage))
	if err == nil {
		// The comment keeps a node with no file from being taken for the lab. The last good file is plain UTF-8, with its passwords.
		s.Config, err = s.Run(ctx, "echo '#'; [ ! -e /etc/fastiov/node.toml ] || cat /var/lib/fastiov/last-good.toml", nil)
	}
	if err == nil {
		s.facts.Cores, err = node.Decode[int](ctx, s.Node, "nproc", nil)
	}
	if err != nil {
		return nil, errors.Join(err, s.close(context.WithoutCancel(ctx)))
	}
	return s, nil
}

const importImage = "ctr --namespace k8s.io images import --local -"

// send gives a file of the checkout to a script on the node.
func (s *site) send(ctx context.Context, path, script string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w: run `make lab`, and then this from the checkout", err)
	}
	defer file.Close()
	_, err = s.Run(ctx, script, file)
	return err
}
