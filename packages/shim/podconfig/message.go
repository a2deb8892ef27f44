package podconfig

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded protocol buffer. A field that is absent or can't be read is empty, and the latter sets *err.
type message struct {
	encoded []byte
	err     *error
}

// each visits the encoded values of a field, in order.
func (m message) each(field protowire.Number, kind protowire.Type, visit func(value []byte)) {
	for rest := m.encoded; len(rest) > 0; {
		number, found, size := protowire.ConsumeField(rest)
		if size < 0 {
			*m.err = protowire.ParseError(size)
			return
		}
		if number == field && found == kind {
			_, _, tagSize := protowire.ConsumeTag(rest)
			visit(rest[tagSize:size])
		}
		rest = rest[size:]
	}
}

func (m message) number(field protowire.Number) int64 {
	var last uint64
	m.each(field, protowire.VarintType, func(value []byte) { last, _ = protowire.ConsumeVarint(value) })
	return int64(last)
}

func (m message) texts(field protowire.Number) (all []string) {
	m.each(field, protowire.BytesType, func(value []byte) {
		text, _ := protowire.ConsumeString(value)
		all = append(all, text)
	})
	return all
}

func (m message) text(field protowire.Number) string {
	if all := m.texts(field); all != nil {
		return all[len(all)-1]
	}
	return ""
}

// has is for a field that holds a message.
func (m message) has(field protowire.Number) bool { return m.texts(field) != nil }

// child merges the pieces of a message, as the format demands.
func (m message) child(field protowire.Number) message {
	return message{[]byte(strings.Join(m.texts(field), "")), m.err}
}

func (m message) textMap(field protowire.Number) map[string]string {
	const keyField, valueField = 1, 2
	entries := map[string]string{}
	for _, encoded := range m.texts(field) {
		entry := message{[]byte(encoded), m.err}
		entries[entry.text(keyField)] = entry.text(valueField)
	}
	return entries
}
