package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// The lease never expires: a node that does not come back must stop the others' updates.
// A node may touch no Lease but its own, so kubernetes/updates.yaml lets it act as a user who may touch this one.
const (
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/fastiov-update"
	leaseUser = "fastiov:update"
)

type lease struct {
	Metadata struct{ ResourceVersion string }
	Spec     struct{ HolderIdentity string }
}

func (m Member) readLease(ctx context.Context) (l lease, err error) {
	err = m.send(ctx, request{method: http.MethodGet, path: leasePath, as: leaseUser}, &l)
	return l, err
}

// writeLease fails if another node has changed it since it was read.
func (m Member) writeLease(ctx context.Context, read lease, spec object) error {
	patch := object{"metadata": object{"resourceVersion": read.Metadata.ResourceVersion}, "spec": spec}
	return m.send(ctx, request{http.MethodPatch, leasePath, patch, leaseUser}, nil)
}

// AwaitTurn returns once this node has the cluster's one lease for updates, or no longer wants it.
func (m Member) AwaitTurn(ctx context.Context, wanted func() bool) (taken bool, _ error) {
	err := m.await(ctx, func() error {
		if taken = wanted(); !taken {
			return nil
		}
		l, err := m.readLease(ctx)
		switch holder := l.Spec.HolderIdentity; {
		case isNotSetUp(err):
			return fmt.Errorf("kubernetes/updates.yaml has not been applied: %w", err)
		case err != nil || holder == m.Name:
			return err
		case holder != "":
			return fmt.Errorf("node %.253s has the lease kube-system/fastiov-update", holder)
		}
		return m.writeLease(ctx, l, object{"holderIdentity": m.Name, "acquireTime": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")})
	})
	return taken && err == nil, err
}

func isNotSetUp(err error) bool {
	return isRefusal(err, http.StatusNotFound) || isRefusal(err, http.StatusForbidden)
}

func (m Member) endTurn(ctx context.Context) error {
	switch l, err := m.readLease(ctx); {
	case isNotSetUp(err):
		return nil
	case err != nil || l.Spec.HolderIdentity != m.Name:
		return err
	default:
		return m.writeLease(ctx, l, object{"holderIdentity": nil, "acquireTime": nil})
	}
}
