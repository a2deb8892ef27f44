// Package console sums a node up for whoever looks at its screen or its serial port.
package console

import (
	"fmt"
	"net"
	"strings"

	"fastiov/packages/ctl/internal/health"
	"fastiov/packages/internal/nodeapi"
)

// maxLines keeps each list within a screen.
const maxLines = 6

// Summary holds only what changes seldom, since each change is printed again.
type Summary struct {
	Version, Hostname string
	// Notes are what an operator must not miss.
	Notes     []string
	Addresses []string
	VFs       []nodeapi.VF
	Checks    []health.Check
}

// Rows returns a label and a text for each line.
func (s Summary) Rows() [][]string {
	rows := [][]string{{"FastIOV OS", s.Version + " on " + s.Hostname}}
	add := func(label, otherwise string, lines []string) {
		if len(lines) == 0 && otherwise != "" {
			lines = []string{otherwise}
		}
		if len(lines) > maxLines {
			lines = append(lines[:maxLines-1:maxLines-1], fmt.Sprintf("and %d more", len(lines)-maxLines+1))
		}
		for _, line := range lines {
			rows, label = append(rows, []string{label, line}), ""
		}
	}
	add("note", "", s.Notes)
	add("addresses", "none", s.Addresses)
	add("pools", "none", s.pools())
	add("health", "ok", s.failures())
	return rows
}

func (s Summary) pools() (lines []string) {
	counts := map[string]int{}
	for _, vf := range s.VFs {
		counts[vf.Pool]++
	}
	for _, vf := range s.VFs {
		if count := counts[vf.Pool]; count > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d VFs on %s", vf.Pool, count, vf.PF))
			delete(counts, vf.Pool)
		}
	}
	return lines
}

func (s Summary) failures() (lines []string) {
	for _, check := range s.Checks {
		if !check.OK {
			first, _, _ := strings.Cut(check.Detail, "\n")
			lines = append(lines, "FAIL "+check.Name+": "+first)
		}
	}
	return lines
}

// Addresses lists those at which this machine can be reached from afar.
func Addresses() (lines []string) {
	links, _ := net.Interfaces() // With an error there are none to show.
	for _, link := range links {
		// An ipvtap has its pod's address.
		if strings.HasPrefix(link.Name, nodeapi.SoftwareLinks) {
			continue
		}
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
				lines = append(lines, network.String()+" on "+link.Name)
			}
		}
	}
	return lines
}
