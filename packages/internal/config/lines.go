package config

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// lineIndex maps a key's path, such as "guest.default_memory" or "pool[2].vfs", to its line.
// The TOML decoder keeps no positions for values that are valid TOML.
type lineIndex map[string]int

// element is the path of a list's nth table, counted from 1.
func element(list string, n int) string { return fmt.Sprintf("%s[%d]", list, n) }

func indexLines(text []byte) lineIndex {
	index, counts := lineIndex{}, map[string]int{}
	section, line, counted := "", 1, uint32(0)
	var p unstable.Parser
	for p.Reset(text); p.NextExpression(); {
		expression, path := p.Expression(), ""
		if expression.Kind == unstable.KeyValue {
			path = section
		}
		for parts := expression.Key(); parts.Next(); {
			part := parts.Node()
			line += bytes.Count(text[counted:part.Raw.Offset], []byte{'\n'})
			counted = part.Raw.Offset
			path = strings.TrimPrefix(path+"."+string(part.Data), ".")
			if index[path] == 0 {
				index[path] = line
			}
			// Nothing that is accepted is deeper, and a path of any length would cost its square.
			if len(path) > 200 {
				path = path[:200]
				break
			}
		}
		switch expression.Kind {
		case unstable.Table:
			section = path
		case unstable.ArrayTable:
			counts[path]++
			section = element(path, counts[path])
			index[section] = line
		}
	}
	return index
}

// of returns the line of path or, if it has none of its own, that of what holds it.
func (index lineIndex) of(path string) int {
	for index[path] == 0 {
		end := strings.LastIndexAny(path, ".[")
		if end < 0 {
			return 1
		}
		path = path[:end]
	}
	return index[path]
}
