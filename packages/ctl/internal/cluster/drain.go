package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// cordonMark tells our cordon from an operator's, which is not ours to lift.
const cordonMark = "fastiov.io/cordoned-for-update"

type condition struct{ Type, Status string }

type node struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct{ Unschedulable bool }
	Status   struct {
		Conditions []condition
		NodeInfo   struct{ BootID string }
	}
}

func (m Member) nodePath() string { return "/api/v1/nodes/" + url.PathEscape(m.Name) }

func (m Member) readNode(ctx context.Context) (n node, err error) {
	err = m.send(ctx, request{method: http.MethodGet, path: m.nodePath()}, &n)
	return n, err
}

func (m Member) setCordon(ctx context.Context, on bool) error {
	mark := map[bool]any{true: "true"}[on]
	patch := object{"metadata": object{"annotations": object{cordonMark: mark}}, "spec": object{"unschedulable": on}}
	return m.send(ctx, request{method: http.MethodPatch, path: m.nodePath(), body: patch}, nil)
}

// Drain cordons the node, and returns once its pods have been evicted, or that is no longer wanted. It honours their disruption budgets.
func (m Member) Drain(ctx context.Context, wanted func() bool) error {
	return m.await(ctx, func() error {
		if !wanted() {
			return nil
		}
		n, err := m.readNode(ctx)
		if err == nil && !n.Spec.Unschedulable {
			err = m.setCordon(ctx, true)
		}
		if err != nil {
			return err
		}
		return m.evictAll(ctx)
	})
}

type owner struct{ Kind string }

type pod struct {
	Metadata struct {
		Name, Namespace, UID, DeletionTimestamp string
		OwnerReferences                         []owner
	}
	Status struct{ Phase string }
}

// stays is true of a pod that would only come back here, a static one too, and of one that has finished.
func (p pod) stays() bool {
	owners := p.Metadata.OwnerReferences
	return slices.Contains(owners, owner{"DaemonSet"}) || slices.Contains(owners, owner{"Node"}) || p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed"
}

// evictAll succeeds only if no pod is left.
func (m Member) evictAll(ctx context.Context) (obstacle error) {
	var pods struct{ Items []pod }
	if err := m.send(ctx, request{method: http.MethodGet, path: "/api/v1/pods?fieldSelector=" + url.QueryEscape("spec.nodeName="+m.Name)}, &pods); err != nil {
		return err
	}
	for _, p := range slices.DeleteFunc(pods.Items, pod.stays) {
		name := p.Metadata.Namespace + "/" + p.Metadata.Name
		if obstacle == nil {
			obstacle = fmt.Errorf("pod %s has not ended", name)
		}
		if p.Metadata.DeletionTimestamp != "" {
			continue
		}
		if err := m.evict(ctx, p); err != nil && !isRefusal(err, http.StatusNotFound) {
			obstacle = fmt.Errorf("pod %s can't be evicted: %w", name, err)
		}
	}
	return obstacle
}

func (m Member) evict(ctx context.Context, p pod) error {
	path := fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", url.PathEscape(p.Metadata.Namespace), url.PathEscape(p.Metadata.Name))
	return m.send(ctx, request{method: http.MethodPost, path: path, body: object{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": p.Metadata.Name, "namespace": p.Metadata.Namespace},
		"deleteOptions": object{"preconditions": object{"uid": p.Metadata.UID}},
	}}, nil)
}

// Return undoes whatever AwaitTurn and Drain have done, in this boot or an earlier one, once the node is ready in this.
func (m Member) Return(ctx context.Context, bootID string) error {
	return m.await(ctx, func() error {
		n, err := m.readNode(ctx)
		switch {
		case err != nil:
		case n.Status.NodeInfo.BootID != bootID || !slices.Contains(n.Status.Conditions, condition{"Ready", "True"}):
			err = errors.New("the node is not ready")
		case n.Metadata.Annotations[cordonMark] != "":
			err = m.setCordon(ctx, false)
		}
		if err != nil {
			return err
		}
		return m.endTurn(ctx)
	})
}
