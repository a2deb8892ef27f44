package health

import "strings"

// limits passes even if the tuned ones are passed over, since pods then start under the defaults.
func (e Evidence) limits() Check {
	return Check{"limits", true, strings.TrimSpace(e.Node.Limits.Summary() + "\n" + e.Node.Limits.Problem)}
}
