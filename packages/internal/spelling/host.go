package spelling

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// IP reads the address of one other machine.
func IP(text string) (address string, ok bool) {
	ip, err := netip.ParseAddr(text)
	ip = ip.Unmap()
	return ip.String(), err == nil && ip.Zone() == "" && !ip.IsUnspecified() && !ip.IsMulticast()
}

// DNSName returns a name in lower case, without a final dot. A mistyped IP address is none.
func DNSName(text string) (name string, ok bool) {
	name = strings.TrimSuffix(strings.ToLower(text), ".")
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "-") != label || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return "", false
		}
	}
	return name, len(name) <= 253 && strings.Trim(name, "0123456789.") != ""
}

// Host reads an IP address or a DNS name.
func Host(text string) (host string, ok bool) {
	if host, ok = IP(text); ok {
		return host, true
	}
	return DNSName(text)
}

// HostPort reads a host as a URL has it, with or without a port.
func HostPort(text string) (hostPort string, ok bool) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		if _, _, err = net.SplitHostPort(text + ":1"); err == nil {
			hostPort, ok = HostPort(text + ":1")
		}
		return strings.TrimSuffix(hostPort, ":1"), ok
	}
	number, err := strconv.ParseUint(port, 10, 16)
	host, ok = Host(host)
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), ok && err == nil && number > 0
}

// WebURL reads an HTTP or HTTPS URL of up to 2048 bytes. One with no scheme gets defaultScheme.
func WebURL(text, defaultScheme string) (_ url.URL, ok bool) {
	if !strings.Contains(text, "://") {
		text = defaultScheme + "://" + text
	}
	u, err := url.Parse(text)
	// A # would cut a password or a path short in silence.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(text, " #") {
		return url.URL{}, false
	}
	u.Host, ok = HostPort(u.Host)
	u.ForceQuery = false
	return *u, ok && len(u.String()) <= 2048
}
