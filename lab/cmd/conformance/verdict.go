package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const passed = "passed"

// outcomes has each spec's state, by its whole name.
type outcomes map[string]string

// readReport reads Ginkgo's JSON.
func readReport(text []byte) (outcomes, error) {
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
		}
	}
	if err := json.Unmarshal(text, &suites); err != nil || len(suites) != 1 {
		return nil, errors.Join(errors.New("critest left no report"), err)
	}
	states := outcomes{}
	for _, spec := range suites[0].SpecReports {
		if spec.LeafNodeType == "It" {
			states[strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " ")] = spec.State
		}
	}
	return states, nil
}

func (o outcomes) String() string {
	counts := map[string]int{}
	for _, state := range o {
		counts[state]++
	}
	return fmt.Sprintf("%d passed, %d skipped, %d failed", counts[passed], counts["skipped"], len(o)-counts[passed]-counts["skipped"])
}

var exceptionRow = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")

// judge fails if runc passes a spec that we don't, unless the page has a row for the end of its name.
func judge(w io.Writer, control, ours outcomes, page string) error {
	exceptions := exceptionRow.FindAllStringSubmatch(page, -1)
	compared, unexplained := 0, 0
	for _, name := range slices.Sorted(maps.Keys(control)) {
		listed := slices.ContainsFunc(exceptions, func(row []string) bool { return strings.HasSuffix(name, row[1]) })
		switch {
		case control[name] != passed:
			if control[name] != "skipped" {
				fmt.Fprintln(w, "runc fails:", name)
			}
			continue
		case ours[name] != passed && listed:
			fmt.Fprintln(w, "as listed: ", name)
		case ours[name] != passed:
			fmt.Fprintln(w, "FAILS:     ", name)
			unexplained++
		case listed:
			fmt.Fprintln(w, "LISTED, though it passes:", name)
			unexplained++
		}
		compared++
	}
	fmt.Fprintf(w, "runc: %s\nfastiov: %s\n", control, ours)
	if compared == 0 || unexplained > 0 {
		return fmt.Errorf("of the %d specs that runc passes, %d are not as %s has them", compared, unexplained, exceptionsPage)
	}
	return nil
}
