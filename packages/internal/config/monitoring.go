package config

import (
	"net"
	"strconv"
	"strings"

	"fastiov/packages/internal/spelling"
)

// Metrics has the address at which Prometheus is answered.
type Metrics struct {
	Listen string `toml:"listen,omitempty"`
	// Pods adds each pod's use, under its name.
	Pods bool `toml:"pods,omitempty"`
}

// Journal names a collector that speaks the protocol of systemd-journal-upload.
type Journal struct {
	UploadURL string `toml:"upload_url,omitempty"`
}

func listenKey(to *string) key {
	return orNumber(spelledKey("listen", `a port, or one of the node's IP addresses with a port, such as 9464 or "192.0.2.10:9464"`, to, listenAddress))
}

func listenAddress(text string) (string, bool) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	number, _ := strconv.ParseUint(port, 10, 32)
	return text, err == nil && number > 0 && number < 1<<16 && (host == "" || net.ParseIP(host) != nil)
}

// uploadURL always has its port: systemd-journal-upload would put the default one after the path. It adds "/upload" itself.
func uploadURL(text string) (string, bool) {
	u, ok := spelling.WebURL(text, "")
	if u.Port() == "" {
		u.Host += ":19532"
	}
	address := strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/upload")
	return address, ok && u.User == nil && u.RawQuery == "" && !strings.ContainsAny(address, `'"\`)
}
