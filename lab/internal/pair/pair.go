// Package pair is what the tests of two lab nodes share.
package pair

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// Patience bounds every wait. It is no measure of speed.
const Patience = 8 * time.Minute

// Member is one of the two nodes.
type Member struct {
	node.Node
	Lab *machine.Lab
}

// Open returns the two, whether or not they are up.
func Open(t *testing.T) (first, second Member) {
	lab, err := machine.Open()
	Must(t, err)
	other := lab.Second()
	return Member{node.Node{Shell: lab}, lab}, Member{node.Node{Shell: other}, other}
}

// Boot replaces whatever lab is up, until the test ends. It calls up for both nodes side by side.
func Boot(t *testing.T, first, second Member, up func(context.Context, Member) error) {
	Must(t, first.Lab.Down(Bounded(t)))
	t.Cleanup(func() { Must(t, first.Lab.Down(context.Background())) })
	both, ctx := errgroup.WithContext(Bounded(t))
	both.Go(func() error { return up(ctx, first) })
	both.Go(func() error {
		// It joins the network that the first makes.
		for !first.Lab.Running() && ctx.Err() == nil {
			time.Sleep(time.Second)
		}
		return up(ctx, second)
	})
	Must(t, both.Wait())
}

// LogIfFailed runs a script on each node as a test that has failed ends.
func LogIfFailed(t *testing.T, script string, nodes ...Member) {
	t.Cleanup(func() {
		for i, m := range nodes {
			if t.Failed() {
				output, _ := m.Run(Bounded(t), script, nil) // It may be down.
				t.Logf("node %d:\n%s", i+1, output)
			}
		}
	})
}

// Sh runs a script that must succeed.
func (m Member) Sh(t *testing.T, format string, values ...any) string {
	t.Helper()
	output, err := m.Run(Bounded(t), fmt.Sprintf(format, values...), nil)
	Must(t, err)
	return output
}

// Must ends the test at an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Bounded lasts for Patience. Unlike the test's own context, it works in a cleanup too.
func Bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// ExpectText fails the test unless the text has each part.
func ExpectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
