package spelling

import (
	"strings"
	"testing"
)

func FuzzWhatIsAcceptedIsPlainAndReadsBackAsItself(f *testing.F) {
	for _, text := range []string{"pci@AF:1f.7", "0200.0000.0001", "::ffff:192.0.2.1", "Node.Example.", "[2001:db8::1]:080", "https://a:b@c/d?e",
		"1.5 Gi", "v1.20", "Fri–Mon 23:00 to 1:30 UTC", "a,b", "$(reboot)", "1\n2"} {
		f.Add(text)
	}
	readers := map[string]func(string) (string, bool){
		"PCIAddress": PCIAddress, "IP": IP, "DNSName": DNSName, "HostPort": HostPort, "Version": Version,
		"MAC":    func(text string) (string, bool) { mac, ok := MAC(text); return mac.String(), ok },
		"WebURL": func(text string) (string, bool) { u, ok := WebURL(text, "https"); return u.String(), ok },
		"Size":   func(text string) (string, bool) { size, ok := Size(text); return FormatSize(size), ok },
		"Window": func(text string) (string, bool) { w, ok := ParseWindow(text); return w.String(), ok },
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, read := range readers {
			spelled, ok := read(text)
			if !ok {
				continue
			}
			if again, ok := read(spelled); !ok || again != spelled || strings.ContainsFunc(spelled, func(r rune) bool { return r < ' ' }) {
				t.Errorf("%s reads %q as %q, and that as %q (%t)", name, text, spelled, again, ok)
			}
		}
	})
}
