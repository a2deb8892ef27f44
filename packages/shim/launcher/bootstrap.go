package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"fastiov/packages/internal/handover"
)

// The fields of containerd's BootstrapParams, BootstrapResult and DeleteResponse, and of a Timestamp.
// Their generated code is much of what the launcher avoids.
const (
	idField, namespaceField, containerdField, socketFolderField = 1, 2, 6, 9
	versionField, addressField, protocolField                   = 1, 2, 3
	exitStatusField, exitedAtField                              = 2, 3
	secondsField, nanosField                                    = 1, 2
)

const largestRequest = 1 << 20

type request struct{ id, namespace, containerd, socketFolder string }

func readRequest(from io.Reader) (request, error) {
	message, err := io.ReadAll(io.LimitReader(from, largestRequest+1))
	if err != nil {
		return request{}, err
	}
	if len(message) > largestRequest {
		return request{}, fmt.Errorf("containerd's parameters are larger than %d bytes", largestRequest)
	}
	texts := map[protowire.Number]string{}
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return request{}, fmt.Errorf("decoding containerd's parameters: %w", protowire.ParseError(size))
		}
		if kind == protowire.BytesType {
			texts[field], _ = protowire.ConsumeString(message[protowire.SizeTag(field):])
		}
		message = message[size:]
	}
	if texts[idField] == "" || texts[namespaceField] == "" {
		return request{}, errors.New("containerd's parameters lack an id or a namespace")
	}
	return request{texts[idField], texts[namespaceField], texts[containerdField], cmp.Or(texts[socketFolderField], "/run/containerd/s")}, nil
}

// socketPath is where any shim of containerd's would listen.
func (r request) socketPath() string {
	return fmt.Sprintf("%s/%x", r.socketFolder, sha256.Sum256([]byte(filepath.Join(r.containerd, r.namespace, r.id))))
}

func startReply(address string) []byte {
	const taskAPIVersion = 3
	message := appendNumber(nil, versionField, taskAPIVersion)
	message = appendBytes(message, addressField, []byte(address))
	return appendBytes(message, protocolField, []byte("ttrpc"))
}

func deleteReply(now time.Time) []byte {
	timestamp := appendNumber(appendNumber(nil, secondsField, uint64(now.Unix())), nanosField, uint64(now.Nanosecond()))
	return appendBytes(appendNumber(nil, exitStatusField, handover.StatusKilled), exitedAtField, timestamp)
}

func appendNumber(message []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), value)
}

func appendBytes(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}
