// Package web downloads files, with the proxy and the authorities of node.toml.
package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"fastiov/packages/internal/config"
)

// Download is the body of a reply. It fails once the server has been silent for timeouts.call.
type Download struct {
	// Size is -1 if the server doesn't say.
	Size     int64
	body     io.ReadCloser
	patience time.Duration
	silence  *time.Timer
	cancel   context.CancelCauseFunc
}

func (d *Download) Read(buffer []byte) (int, error) {
	d.silence.Reset(d.patience)
	defer d.silence.Stop()
	return d.body.Read(buffer)
}

// Close ends the request.
func (d *Download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}

type statusError struct {
	code int
	text string
}

func (e statusError) Error() string { return fmt.Sprintf("the server answers %.80q", e.text) }

func (e statusError) Is(target error) bool {
	return target == fs.ErrNotExist && e.code == http.StatusNotFound
}

// Get asks for a URL. Its errors leave that out, as it may hold a password.
func Get(ctx context.Context, address string, c config.Config) (*Download, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(c.Timeouts.Call, func() { cancel(fmt.Errorf("the server has been silent for %s", c.Timeouts.Call)) })
	defer silence.Stop()
	response, err := get(ctx, address, c.Host)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if untrusted, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; tls.ca_certificates in node.toml adds an authority", untrusted)
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return &Download{response.ContentLength, response.Body, c.Timeouts.Call, silence, cancel}, nil
}

func get(ctx context.Context, address string, h config.Host) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client(h).Do(request)
	if err == nil && response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, statusError{response.StatusCode, response.Status}
	}
	return response, err
}

func client(h config.Host) *http.Client {
	authorities, err := x509.SystemCertPool()
	if err != nil {
		authorities = x509.NewCertPool()
	}
	authorities.AppendCertsFromPEM([]byte(h.TLS.CACertificates))
	choose := (&httpproxy.Config{HTTPProxy: h.Proxy.URL, HTTPSProxy: h.Proxy.URL, NoProxy: strings.Join(h.Proxy.Bypass, ",")}).ProxyFunc()
	return &http.Client{
		Transport: &http.Transport{
			Proxy:           func(request *http.Request) (*url.URL, error) { return choose(request.URL) },
			TLSClientConfig: &tls.Config{RootCAs: authorities}, DisableKeepAlives: true,
			// A server that compresses as it sends gives no size.
			DisableCompression: true,
		},
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if before[len(before)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
				return errors.New("a redirect from HTTPS to HTTP is refused")
			}
			if len(before) > 10 {
				return errors.New("more than 10 redirects")
			}
			return nil
		},
	}
}
