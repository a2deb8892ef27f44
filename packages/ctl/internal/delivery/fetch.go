package delivery

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"fastiov/packages/ctl/internal/web"
	"fastiov/packages/internal/config"
)

// Fetch downloads a node.toml, with the proxy, the authorities and the time limit of the configuration in force.
func Fetch(ctx context.Context, address string, inForce config.Config) (text []byte, _ error) {
	address, ok := config.ConfigURL(strings.TrimSpace(address))
	if !ok {
		return nil, errors.New("the URL is refused; accepted: " + config.AcceptedURL)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, inForce.Timeouts.Call, fmt.Errorf("the file has not come in %s", inForce.Timeouts.Call))
	defer cancel()
	download, err := web.Get(ctx, address, inForce)
	if err == nil {
		defer func() { _ = download.Close() }()
		text, err = config.Read(download)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.RedactURL(address), err)
	}
	return text, nil
}
