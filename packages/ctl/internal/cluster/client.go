// Package cluster takes a node out of service for its update, and puts it back, with the node's own credentials.
//
// It makes seven kinds of request. client-go would triple the size of fastiovctl, which each probe pod loads.
package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"fastiov/packages/internal/config"
)

// Member is a node in its cluster.
type Member struct {
	Name, Server string
	Client       *http.Client
	// Pause is the time between two looks at what is awaited.
	Pause time.Duration
	// Say tells the operator of progress.
	Say func(format string, values ...any)
}

// NewClient reads the certificate for each connection, as kubelet renews it.
func NewClient(c config.Config, certificatePath string) *http.Client {
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM([]byte(c.Host.Kubernetes.CACertificates))
	own := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(certificatePath, certificatePath)
		return &certificate, err
	}
	return &http.Client{Timeout: c.Timeouts.Call, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities, GetClientCertificate: own}}}
}

type object = map[string]any

// refusal is the API server's answer to a request that failed.
type refusal struct {
	code    int
	Message string `json:"message"`
}

func (r refusal) Error() string {
	return fmt.Sprintf("the API server answers %d: %.300s", r.code, r.Message)
}

func isRefusal(err error, code int) bool {
	answer, ok := errors.AsType[refusal](err)
	return ok && answer.code == code
}

type request struct {
	method, path string
	body         object
	// as is the user to impersonate, if any.
	as string
}

const largestReply = 32 << 20

// send decodes the reply, unless that is nil.
func (m Member) send(ctx context.Context, r request, reply any) error {
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body) // It is text, numbers and switches.
	}
	message, err := http.NewRequestWithContext(ctx, r.method, m.Server+r.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	message.Header.Set("Content-Type", map[bool]string{false: "application/json", true: "application/merge-patch+json"}[r.method == http.MethodPatch])
	if r.as != "" {
		message.Header.Set("Impersonate-User", r.as)
	}
	response, err := m.Client.Do(message)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, largestReply))
	if response.StatusCode >= http.StatusMultipleChoices {
		answer := refusal{code: response.StatusCode}
		_ = decoder.Decode(&answer) // A proxy's answer has only its code.
		return answer
	}
	if reply == nil {
		return nil
	}
	return decoder.Decode(reply)
}

// await asks until nothing is in the way, and says each new obstacle. A failure is an obstacle too.
func (m Member) await(ctx context.Context, obstacle func() error) error {
	var last error
	for {
		err := obstacle()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil && err.Error() != last.Error() {
			last = err
			m.Say("Waiting: %v", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(m.Pause):
		}
	}
}
