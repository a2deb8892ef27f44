package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"fastiov/packages/internal/spelling"
)

const (
	maxMistakes   = 20
	maxListLength = 256
	// pasted is what a web page or a word processor puts in place of spaces and quotes.
	pasted = "\u00a0\u202f“”„‘’"
)

// mayBeSecret finds a password's key, or a line of a list of secrets.
var mayBeSecret = regexp.MustCompile(`(?i)pass|secret|^[^ =]{32}`)

type mistake struct {
	line int
	text string
}

type parser struct {
	config Config
	// pool and registry are the ones that are being read.
	pool     Pool
	registry Registry
	software SoftwareNetwork
	tables   []table
	lines    lineIndex
	mistakes []mistake
}

// Decode returns what Read has read as UTF-8, however an editor saved it. file names it in errors.
func Decode(file string, raw []byte) ([]byte, error) {
	if len(raw) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than 1 MiB, which no configuration is", file)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return text, nil
}

// Parse reads the text of a node.toml. file names it in errors.
func Parse(file string, raw []byte) (Config, error) {
	text, err := Decode(file, raw)
	if err != nil {
		return Config{}, err
	}
	p := &parser{config: Default()}
	p.tables = tables(&p.config, &p.pool, &p.registry)
	p.tables = append(p.tables, table{softwareTable, softwareKeys(&p.software)})
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return Config{}, p.syntaxError(file, string(text), err)
	}
	p.lines = indexLines(text)
	p.readDocument(document)
	if len(p.mistakes) == 0 {
		return p.config, nil
	}
	slices.SortStableFunc(p.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, m := range p.mistakes[:min(len(p.mistakes), maxMistakes)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", file, m.line, m.text))
	}
	if more := len(p.mistakes) - maxMistakes; more > 0 {
		errs = append(errs, fmt.Errorf("%s: and %d more mistakes", file, more))
	}
	return Config{}, errors.Join(errs...)
}

func (p *parser) readDocument(document map[string]any) {
	// The keys of another version would only give misleading errors.
	if version, given := document["version"]; given && version != int64(Version) {
		p.refuse("version", "%s is refused; accepted: %d, without quotes, which is the format that this release reads", show(version), Version)
		return
	}
	delete(document, "version")
	for _, name := range slices.Sorted(maps.Keys(document)) {
		p.readSection(name, document[name])
	}
	if len(p.mistakes) == 0 {
		p.checkManagement()
		p.checkProxy()
		p.checkUpdate()
		p.checkKubernetes()
		p.checkWarm()
		p.checkMigration()
	}
}

// syntaxError quotes the line. If that sets a known key, the cause is usually a value without quotes.
func (p *parser) syntaxError(file, text string, err error) error {
	decoding, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	number, _ := decoding.Position()
	lines := strings.Split(text, "\n")
	line := strings.Trim(lines[min(number, len(lines))-1], " \t\r")
	name, _, _ := strings.Cut(line, "=")
	owner, k, found := p.find(strings.TrimSpace(name))
	message := fmt.Sprintf("%s:%d: not valid TOML", file, number)
	if !k.secret && !strings.Contains(line, "@") && !mayBeSecret.MatchString(line) {
		message += fmt.Sprintf(": %.200s, in %#.80q", strings.TrimPrefix(err.Error(), "toml: "), line)
	}
	switch {
	case strings.ContainsRune(text, 0):
		message += "; save the file as UTF-8"
	case strings.ContainsRune(line, '\r'):
		message += "; save the file with LF or CRLF line ends"
	case strings.ContainsAny(line, pasted):
		message += "; the line has a no-break space or a curly quote: type its spaces and quotes again"
	case found:
		message += fmt.Sprintf("; %s.%s is set once, and accepts %s", owner, k.name, k.accepts)
	}
	return errors.New(message)
}

func (p *parser) find(name string) (tableName string, k key, found bool) {
	for _, t := range p.tables {
		if i := slices.IndexFunc(t.keys, func(k key) bool { return k.name == name }); i >= 0 {
			return t.name, t.keys[i], true
		}
	}
	return "", key{}, false
}

func (p *parser) refuse(path, format string, args ...any) {
	p.mistakes = append(p.mistakes, mistake{p.lines.of(path), fmt.Sprintf("%.80s: ", path) + fmt.Sprintf(format, args...)})
}

func (p *parser) refuseUnknown(path, name string, known []string) {
	if name == "version" {
		p.refuse(path, "this key belongs at the top of the file")
		return
	}
	if owner, _, found := p.find(name); found {
		p.refuse(path, "this key belongs under %s", header(owner))
		return
	}
	p.refuse(path, "unknown key; %s", spelling.Suggest(name, known))
}

func repeats(tableName string) bool {
	return tableName == poolTable || tableName == registryTable || tableName == softwareTable
}

func header(name string) string {
	if repeats(name) {
		return "[[" + name + "]]"
	}
	return "[" + name + "]"
}

func (p *parser) readSection(name string, value any) {
	var known []string
	for _, t := range p.tables {
		known = append(known, t.name)
	}
	i := slices.Index(known, name)
	list, isList := value.([]any)
	switch {
	case i < 0:
		p.refuseUnknown(name, name, append(known, "version"))
	case !repeats(name):
		p.readTable(name, p.tables[i], value)
	case !isList:
		p.refuse(name, "begin each %s with the line %s", name, header(name))
	case name == softwareTable:
		p.readSoftwareNetworks(p.tables[i], list)
	case name == registryTable:
		p.readRegistries(p.tables[i], list)
	default:
		p.readPools(p.tables[i], list)
	}
}

// readTable reports whether the table had no mistake.
func (p *parser) readTable(path string, t table, value any) bool {
	values, isTable := value.(map[string]any)
	if !isTable {
		p.refuse(path, "begin this section with the line %s", header(t.name))
		return false
	}
	before := len(p.mistakes)
	var known []string
	for _, k := range t.keys {
		known = append(known, k.name)
		if value, given := values[k.name]; given {
			p.readKey(path+"."+k.name, k, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			p.refuseUnknown(path+"."+name, name, known)
		}
	}
	return len(p.mistakes) == before
}

func (p *parser) readKey(path string, k key, value any) {
	values := k.values(value)
	if len(values) > maxListLength {
		p.refuse(path, "%d values are refused; accepted: up to %d", len(values), maxListLength)
		return
	}
	for _, value := range values {
		switch {
		case k.set(value):
		case k.secret:
			p.refuse(path, "the value is refused; accepted: %s", k.accepts)
		default:
			p.refuse(path, "%s is refused; accepted: %s", show(value), k.accepts)
		}
	}
}

// values lets a list be written as one string too.
func (k key) values(value any) (values []any) {
	list, isList := value.([]any)
	if !isList || k.split == nil {
		list = []any{value}
	}
	for _, value := range list {
		text, isText := value.(string)
		if !isText || k.split == nil {
			values = append(values, value)
			continue
		}
		for _, part := range k.split(text) {
			values = append(values, part)
		}
	}
	return values
}

func show(value any) string {
	switch value := value.(type) {
	case string:
		return fmt.Sprintf("%.80q", value)
	case float64:
		return fmt.Sprintf("the decimal number %g", value)
	case []any:
		return "a list"
	case map[string]any:
		return "a table"
	}
	return fmt.Sprint(value)
}
