//go:build cluster

package cluster

import (
	"context"
	"strings"
	"testing"

	"fastiov/lab/internal/pair"
)

func (c *cluster) testWarm(t *testing.T) {
	configure := func(lines string) {
		c.onBoth(t, func(ctx context.Context, m member) error { return c.configure(ctx, m, lines) })
	}
	c.sh(t, "kubectl delete --ignore-not-found --cascade=foreground deployment web")
	// One VF of the seven is warm, so kubelet finds it only by the plugin's advice.
	configure("[warm]\nmin_guests = 1\nmax_guests = 1\nmemory = '64MiB'")
	defer configure("")
	for _, m := range c.nodes {
		m.Sh(t, "until [[ $(fastiovctl check || true) = *'1 guests are ready'* ]]; do [ $SECONDS -lt 400 ]; sleep 1; done")
	}
	c.deployWeb(t)
	for _, m := range c.nodes {
		pair.ExpectText(t, m.Sh(t, "fastiovctl status; fastiovctl pods"), "1 of 1 pods that fit got one", "96 MiB")
	}
	pods := strings.Fields(c.sh(t, "kubectl get pods -l app=web -o jsonpath='{.items[*].metadata.name}'"))
	other, _, _ := strings.Cut(strings.Fields(c.sh(t, "kubectl exec %s -- ip -o -4 address show net1", pods[1]))[3], "/")
	for _, address := range []string{other + ":8080", c.sh(t, "kubectl get service web -o jsonpath={.spec.clusterIP}")} {
		c.await(t, pods[1], "kubectl exec %s -- wget -qO- -T 20 http://%s", pods[0], address)
	}
}
