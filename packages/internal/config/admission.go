package config

import (
	"fmt"
	"slices"
	"strings"

	"fastiov/packages/internal/nodeapi"
)

// Admission bounds the pods that start at once.
type Admission struct {
	// Own has the limits that the file sets, and Rest says where the others come from. An empty one means tuned.
	Own  nodeapi.Limits
	Rest nodeapi.LimitSource
}

// TakesTuned says whether tuned limits count.
func (a Admission) TakesTuned() bool { return a.Rest == "" }

func limitKey(stage nodeapi.Stage) string { return "concurrent_" + string(stage) }

func admissionKeys(a *Admission) (keys []key) {
	for _, stage := range nodeapi.Stages {
		keys = append(keys, countKey(limitKey(stage), a.Own.Of(stage), nodeapi.MaxLimit))
	}
	return append(keys, textKey("limits", `"tuned", "default" or "none"`, func(text string) bool {
		if a.Rest = nodeapi.LimitSource(strings.ToLower(text)); a.Rest == nodeapi.LimitsTuned {
			a.Rest = ""
			return true
		}
		return slices.Contains([]nodeapi.LimitSource{nodeapi.LimitsDefault, nodeapi.LimitsNone}, a.Rest)
	}))
}

// String leaves out what is not set, so that a release without those keys can read the last good file.
func (a Admission) String() (text string) {
	if !a.TakesTuned() {
		text = fmt.Sprintf("limits = %q\n", a.Rest)
	}
	for _, stage := range nodeapi.Stages {
		if limit := *a.Own.Of(stage); limit > 0 {
			text += fmt.Sprintf("%s = %d\n", limitKey(stage), limit)
		}
	}
	if text == "" {
		return ""
	}
	return "\n[admission]\n" + text
}
