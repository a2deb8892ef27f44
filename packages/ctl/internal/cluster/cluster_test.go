package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"
)

// scripted answers each GET with the next text for the last part of its path, and the last text for ever. It lists all other requests.
type scripted struct {
	answers map[string][]string
	changes []string
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	if r.Method != http.MethodGet {
		body, _ := io.ReadAll(r.Body)
		s.changes = append(s.changes, r.Header.Get("Impersonate-User")+" "+string(body))
		if name == "eviction" && strings.Contains(r.URL.Path, "guarded") {
			http.Error(w, `{"message": "its budget forbids that"}`, http.StatusTooManyRequests)
		}
		return
	}
	texts := s.answers[name]
	if fmt.Fprint(w, texts[0]); len(texts) > 1 {
		s.answers[name] = texts[1:]
	}
}

func member(t *testing.T, answers map[string][]string) (Member, *scripted) {
	api := &scripted{answers: answers}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return Member{Name: "me", Server: server.URL, Client: server.Client(), Pause: time.Millisecond, Say: t.Logf}, api
}

func (s *scripted) expect(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err != nil || len(s.changes) != len(parts) {
		t.Fatalf("got %v, after %q; want %q", err, s.changes, parts)
	}
	for i, part := range parts {
		if !strings.Contains(s.changes[i], part) {
			t.Errorf("%s lacks %s", s.changes[i], part)
		}
	}
}

const (
	theirs = `{"spec": {"holderIdentity": "other"}}`
	ours   = `{"spec": {"holderIdentity": "me"}}`
	ready  = `"status": {"nodeInfo": {"bootID": "new"}, "conditions": [{"type": "Ready", "status": "True"}]}`
)

func TestTheLeaseIsTakenOnlyWhenFreeAndWanted(t *testing.T) {
	m, api := member(t, map[string][]string{"fastiov-update": {theirs, theirs, theirs, `{"metadata": {"resourceVersion": "7"}}`}})
	for looks, want := range []bool{false, false, true} {
		taken, err := m.AwaitTurn(t.Context(), func() bool { looks--; return looks >= 0 || want })
		if taken != want || err != nil {
			t.Fatalf("got %t, %v", taken, err)
		}
	}
	api.expect(t, nil, `fastiov:update {"metadata":{"resourceVersion":"7"}`)
}

func TestADrainEvictsAllButThePodsThatStayAndWaitsForThem(t *testing.T) {
	const stay = `{"metadata": {"ownerReferences": [{"kind": "DaemonSet"}]}}, {"status": {"phase": "Succeeded"}}`
	m, api := member(t, map[string][]string{"me": {`{}`, `{"spec": {"unschedulable": true}}`}, "pods": {
		`{"items": [{"metadata": {"name": "web"}}, ` + stay + `]}`, `{"items": [{"metadata": {"name": "web", "deletionTimestamp": "now"}}]}`, `{"items": [` + stay + `]}`,
	}})
	api.expect(t, m.Drain(t.Context(), func() bool { return true }), `"unschedulable":true`, `"name":"web"`)
}

func TestADrainThatABudgetStopsSaysSo(t *testing.T) {
	m, _ := member(t, map[string][]string{"me": {`{}`}, "pods": {`{"items": [{"metadata": {"namespace": "shop", "name": "guarded"}}]}`}})
	ctx, stop := context.WithCancelCause(t.Context())
	m.Say = func(string, ...any) { stop(errors.New("too late")) }
	if err := m.Drain(ctx, func() bool { return true }); err == nil || err.Error() != "too late: pod shop/guarded can't be evicted: the API server answers 429: its budget forbids that" {
		t.Errorf("got %v", err)
	}
}

func TestANodeReturnsOnlyWhenReadyInThisBootAndUndoesOnlyWhatItDid(t *testing.T) {
	const marked = `{"metadata": {"annotations": {"` + cordonMark + `": "true"}}, `
	m, api := member(t, map[string][]string{"fastiov-update": {ours}, "me": {marked + strings.Replace(ready, "new", "old", 1) + `}`, marked + ready + `}`, `{}`}})
	api.expect(t, m.Return(t.Context(), "new"), `"unschedulable":false`, `"holderIdentity":null`)
	if len(api.answers["me"]) != 1 {
		t.Error("the last boot's readiness counted")
	}
	m, api = member(t, map[string][]string{"fastiov-update": {theirs}, "me": {`{"spec": {"unschedulable": true}, ` + ready + `}`}})
	api.expect(t, m.Return(t.Context(), "new"))
}
