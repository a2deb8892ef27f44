package delivery

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"fastiov/packages/internal/config"
)

// Fetch downloads a node.toml, with the proxy, the authorities and the time limit of the configuration in force.
func Fetch(ctx context.Context, address string, inForce config.Config) ([]byte, error) {
	address, ok := config.ConfigURL(strings.TrimSpace(address))
	if !ok {
		return nil, errors.New("the URL is refused; accepted: " + config.AcceptedURL)
	}
	text, err := get(ctx, address, inForce)
	// Its text has the whole URL.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.RedactURL(address), err)
	}
	return text, nil
}

func get(ctx context.Context, address string, inForce config.Config) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client(inForce).Do(request)
	if untrusted, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return nil, fmt.Errorf("%w; tls.ca_certificates in node.toml adds an authority", untrusted)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answers %.80q", response.Status)
	}
	return config.Read(response.Body)
}

func client(c config.Config) *http.Client {
	authorities, err := x509.SystemCertPool()
	if err != nil {
		authorities = x509.NewCertPool()
	}
	authorities.AppendCertsFromPEM([]byte(c.Host.TLS.CACertificates))
	proxy := c.Host.Proxy
	choose := (&httpproxy.Config{HTTPProxy: proxy.URL, HTTPSProxy: proxy.URL, NoProxy: strings.Join(proxy.Bypass, ",")}).ProxyFunc()
	return &http.Client{
		Timeout: c.Timeouts.Call,
		Transport: &http.Transport{
			Proxy:           func(request *http.Request) (*url.URL, error) { return choose(request.URL) },
			TLSClientConfig: &tls.Config{RootCAs: authorities}, DisableKeepAlives: true,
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
