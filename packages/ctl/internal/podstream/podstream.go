// Package podstream is the format in which a pod goes to another node, or into a checkpoint.
//
// A stream is a line of magic, a version of 4 bytes, and frames. A frame is its kind in 1 byte, a channel in 2, a length in 4,
// and that many bytes. Numbers are big-endian. A file's last frame has the SHA-256 of all that is before that frame.
package podstream

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"
)

const (
	magic = "FastIOV pod\n"
	// Version changes if an earlier release could misread a stream. Each release reads all the earlier ones.
	Version = 1
	// MaxFrame is the longest that is read.
	MaxFrame = 4 << 20
	// Chunk is how much of a file or of the guest goes in one frame.
	Chunk = 256 << 10
)

// Kind says what a frame has. The numbers are stored.
type Kind uint8

// Manifest, RootImage and Ready come first. Entry, Data, Log and Guest then come in any order, up to Stopped.
const (
	Manifest Kind = iota + 1
	RootImage
	Ready
	// Entry describes a file of the tree that the channel numbers. Data has an offset of 8 bytes, and a part of that file.
	Entry
	Data
	// Log has a part of the log of the container that the channel numbers.
	Log
	// Guest has a part of QEMU's stream.
	Guest
	Stopped
	// Checksum ends a file.
	Checksum
	// Commit and Answer are only between nodes.
	Commit
	Answer
)

// Frame is one message.
type Frame struct {
	Kind    Kind
	Channel uint16
	Body    []byte
}

type header struct {
	Kind    Kind
	Channel uint16
	Length  uint32
}

// Decode reads a body that is JSON.
func (f Frame) Decode(into any) error {
	if err := json.Unmarshal(f.Body, into); err != nil {
		return fmt.Errorf("a frame of kind %d is damaged: %w", f.Kind, err)
	}
	return nil
}

// Writer can be used by several goroutines. After an error each call returns that.
type Writer struct {
	lock   sync.Mutex
	buffer *bufio.Writer
	// sum is nil unless the stream is a file's.
	sum hash.Hash
}

// NewWriter begins a stream.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{buffer: bufio.NewWriterSize(to, 64<<10)}
	_, _ = w.buffer.Write(binary.BigEndian.AppendUint32([]byte(magic), Version)) // It fits the buffer.
	return w
}

// NewFileWriter begins a stream that Seal ends.
func NewFileWriter(to io.Writer) *Writer {
	sum := sha256.New()
	w := NewWriter(io.MultiWriter(to, sum))
	w.sum = sum
	return w
}

// Write sends a frame whose body is in parts. A small one may wait for Flush.
func (w *Writer) Write(kind Kind, channel uint16, parts ...[]byte) error {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	if length > MaxFrame {
		return fmt.Errorf("a frame of kind %d has %d bytes, and the most is %d", kind, length, MaxFrame)
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	err := binary.Write(w.buffer, binary.BigEndian, header{kind, channel, uint32(length)})
	for _, part := range parts {
		_, err = w.buffer.Write(part)
	}
	return err
}

// WriteJSON sends a frame whose body is a value.
func (w *Writer) WriteJSON(kind Kind, channel uint16, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.Write(kind, channel, body)
}

// Copy sends all that a reader has, in frames of one kind.
func (w *Writer) Copy(kind Kind, channel uint16, from io.Reader) error {
	for chunk := make([]byte, Chunk); ; {
		size, err := from.Read(chunk)
		if size > 0 {
			if err := w.Write(kind, channel, chunk[:size]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Flush sends the frames that wait.
func (w *Writer) Flush() error {
	w.lock.Lock()
	defer w.lock.Unlock()
	return w.buffer.Flush()
}

// Seal ends a file.
func (w *Writer) Seal() error {
	if err := w.Flush(); err != nil {
		return err
	}
	if err := w.Write(Checksum, 0, w.sum.Sum(nil)); err != nil {
		return err
	}
	return w.Flush()
}

// Reader reads the frames of a stream.
type Reader struct {
	from *bufio.Reader
	body []byte
}

// NewReader reads the stream's beginning.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{from: bufio.NewReaderSize(from, 64<<10)}
	beginning := make([]byte, len(magic)+4)
	_, err := io.ReadFull(r.from, beginning)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if err != nil || !bytes.HasPrefix(beginning, []byte(magic)) {
		return nil, errors.New("it is no pod's checkpoint or stream")
	}
	if version := binary.BigEndian.Uint32(beginning[len(magic):]); version != Version {
		return nil, fmt.Errorf("its format is version %d, and this release reads version %d: update this node", version, Version)
	}
	return r, nil
}

// Next returns a frame whose body lasts until the next call.
func (r *Reader) Next() (Frame, error) {
	var h header
	err := binary.Read(r.from, binary.BigEndian, &h)
	if err == nil && h.Length > MaxFrame {
		err = fmt.Errorf("a frame has %d bytes, and the most is %d", h.Length, MaxFrame)
	}
	if err == nil {
		if cap(r.body) < int(h.Length) {
			r.body = make([]byte, h.Length)
		}
		_, err = io.ReadFull(r.from, r.body[:h.Length])
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return Frame{}, err
	}
	return Frame{h.Kind, h.Channel, r.body[:h.Length]}, nil
}

// Expect reads a frame that must be of one kind, and decodes it unless into is nil.
func (r *Reader) Expect(kind Kind, into any) error {
	frame, err := r.Next()
	switch {
	case err != nil:
		return err
	case frame.Kind != kind:
		return fmt.Errorf("a frame of kind %d is where one of kind %d belongs", frame.Kind, kind)
	case into == nil:
		return nil
	}
	return frame.Decode(into)
}

// OpenFile checks all of a file, and then returns a reader of it.
func OpenFile(file io.ReaderAt, size int64) (*Reader, error) {
	r, err := NewReader(io.NewSectionReader(file, 0, size))
	if err != nil {
		return nil, err
	}
	want, _ := binary.Append(nil, binary.BigEndian, header{Checksum, 0, sha256.Size}) // Its size is fixed.
	have, sum := make([]byte, len(want)+sha256.Size), sha256.New()
	end := max(size-int64(len(have)), 0)
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(have, end); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(have, want) {
		return nil, errors.New("it is damaged: it does not end with a checksum, and may have been cut short")
	}
	if !bytes.Equal(have, sum.Sum(want)) {
		return nil, errors.New("it is damaged: its checksum is wrong")
	}
	return r, nil
}
