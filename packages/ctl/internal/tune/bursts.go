package tune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/nodeapi"
)

// bursts starts pods through containerd, under limits that are on trial.
type bursts struct {
	Node
	Options
	runtime *testpod.Runtime
}

// warmUp has the template made, and then fills the caches.
func (b *bursts) warmUp(ctx context.Context, limits nodeapi.Limits) error {
	if err := b.runtime.ImportImage(ctx); err != nil {
		return err
	}
	for _, pods := range []int{1, min(b.Pods, b.CPUs)} {
		if _, err := b.run(ctx, limits, pods); err != nil {
			return err
		}
	}
	return nil
}

func (b *bursts) measure(ctx context.Context, limits nodeapi.Limits) (Burst, error) {
	burst, err := b.run(ctx, limits, b.Pods)
	if err == nil {
		b.Measured(burst)
	}
	return burst, err
}

// run goes from an idle node to an idle node.
func (b *bursts) run(ctx context.Context, limits nodeapi.Limits, count int) (Burst, error) {
	burst, timeouts := Burst{Limits: limits}, b.Config.Timeouts
	ctx, cancel := context.WithTimeout(ctx, time.Duration(count+1)*(timeouts.Start+timeouts.Call))
	defer cancel()
	trial, err := nodeapi.TryLimits.Open(ctx, b.Dial, limits)
	if err != nil {
		return burst, err
	}
	defer trial.Close()

	pods, seconds := make([]testpod.Pod, count), make([]float64, count)
	starts, startCtx := errgroup.WithContext(ctx)
	began := time.Now()
	for i := range pods {
		starts.Go(func() (err error) {
			pods[i], err = b.runtime.Start(startCtx, networks[b.Network], b.MemoryBytes, "--version")
			seconds[i] = time.Since(began).Seconds()
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return burst, fmt.Errorf("a pod failed under the limits %s: %w", limits, err)
	}
	for _, s := range seconds {
		burst.Last, burst.Mean = max(burst.Last, s), burst.Mean+s/float64(count)
	}

	switch node, err := b.Describe(ctx); {
	case err != nil:
		return burst, err
	case node.Limits.Source != nodeapi.LimitsOnTrial:
		return burst, errors.New("the node daemon restarted during a burst")
	case len(node.Sandboxes) > count:
		return burst, errors.New("another pod has come, and tuning needs the node to itself")
	}
	var removals errgroup.Group
	removals.SetLimit(2 * b.CPUs)
	for _, pod := range pods {
		removals.Go(func() error { return b.runtime.Remove(ctx, pod) })
	}
	if err := removals.Wait(); err != nil {
		return burst, err
	}
	return burst, b.await(ctx, "the node to be idle", func(node nodeapi.Node) (bool, error) {
		return len(node.Sandboxes) == 0 && !b.Templates.IsWanted(), nil
	})
}

// handlers are those that the pods of any tune can have.
func (b *bursts) handlers() []testpod.Handler {
	handlers := []testpod.Handler{testpod.AnyVF, testpod.Offline}
	// A cluster's tenant may have a namespace with the name of ours.
	if !b.Config.Host.Kubernetes.On() {
		handlers = append(handlers, ownNetwork)
	}
	return handlers
}

// clearLeftovers removes the pods of a tune that was killed, and lets the VFs of any that have just gone come back.
func (b *bursts) clearLeftovers(ctx context.Context) error {
	if err := b.runtime.Clear(ctx, b.handlers()...); err != nil {
		return err
	}
	return b.await(ctx, "a VF to be released", func(node nodeapi.Node) (bool, error) {
		return len(node.Pods) > 0 || !slices.ContainsFunc(node.VFs, func(vf nodeapi.VF) bool { return vf.State == nodeapi.Releasing }), nil
	})
}

// clear removes this tune's pods. One whose start was cancelled can take a moment to show, or to be removable.
func (b *bursts) clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(b.Pods+4)*(b.Config.Timeouts.Start+b.Config.Timeouts.Call))
	defer cancel()
	return b.await(ctx, "its pods to go", func(node nodeapi.Node) (bool, error) {
		err := b.runtime.Clear(ctx, b.handlers()...)
		hasOthers := slices.ContainsFunc(node.Pods, func(pod nodeapi.Pod) bool { return pod.Namespace != testpod.Namespace })
		if !hasOthers && len(node.Sandboxes)+node.Starts.Running+node.Starts.Queued > 0 {
			return false, nil
		}
		return true, err
	})
}

func (b *bursts) await(ctx context.Context, what string, done func(nodeapi.Node) (bool, error)) error {
	deadline := time.Now().Add(2*b.Config.Timeouts.Start + b.Config.Timeouts.Call)
	for {
		node, err := b.Describe(ctx)
		if err != nil {
			return err
		}
		late := time.Now().After(deadline)
		if finished, err := done(node); finished || err != nil {
			return err
		}
		if late {
			return fmt.Errorf("tune has waited in vain for %s: see `fastiovctl vfs` and `crictl pods`", what)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
