package template

import "os"

// IsWanted says whether a template has been asked for, and is not made yet.
func (s Store) IsWanted() bool {
	requests, _ := os.ReadDir(s.requests())
	return len(requests) > 0
}
