//go:build e2e

package e2e

import (
	"bufio"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"fastiov/lab/node"
)

func TestPrometheusGetsStartTimesPoolsPagesAndTheUpdateState(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
	const scrape = "busybox wget -qO- http://198.19.0.2:9464/metrics"
	applyConfig(t, "[metrics]\nlisten = 9464")
	sh(t, "systemctl restart fastiov-node")
	startPods(t, 1, 64, node.PingPeer)
	must(t, host.RemovePods(bounded(t)))
	startPods(t, 1, 64, node.PingPeer)
	expectText(t, peer(t, "sh", "-c", scrape), `fastiov_start_stage_seconds_count{stage="sandbox"} 2`, `state="in use"} 1`, "fastiov_pods 1",
		`fastiov_check_ok{check="kvm"} 1`, "fastiov_guest_memory_clean_bytes ", `fastiov_update_phase{phase="idle"} 1`)
	applyConfig(t, "")
	expectText(t, peer(t, "sh", "-c", scrape+" || true"), "Connection refused")
}

func TestTheJournalGoesToACollectorOverHTTPS(t *testing.T) {
	restoreConfigAfterwards(t)
	arrived := make(chan struct{}, 1)
	collector := peerServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for lines := bufio.NewScanner(r.Body); r.URL.Path == "/logs/upload" && lines.Scan(); {
			if lines.Text() == "MESSAGE=for the collector" && len(arrived) == 0 {
				arrived <- struct{}{}
			}
		}
	}))
	collector.StartTLS()
	// The test server's certificate is for this name.
	sh(t, "echo %s example.com >>/etc/hosts; journalctl --rotate --vacuum-time=1us; echo for the collector | systemd-cat", labAddress)
	t.Cleanup(func() { sh(t, "sed -i /example.com/d /etc/hosts") })
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: collector.Certificate().Raw})
	applyConfig(t, "[tls]\nca_certificates = %q\n[journal]\nupload_url = %q", authority, strings.Replace(collector.URL, labAddress, "example.com", 1)+"/logs")
	select {
	case <-arrived:
	case <-time.After(patience / 4):
		t.Error("nothing came:\n" + sh(t, "journalctl --unit systemd-journal-upload --lines 5"))
	}
	applyConfig(t, "")
	expectText(t, refusal(t, "systemctl is-active systemd-journal-upload"), "inactive")
}

func TestASupportBundleHasTheNodesStateAndLogsAndNoSecret(t *testing.T) {
	restoreConfigAfterwards(t)
	applyConfig(t, "[[registry]]\nhost = 'registry.invalid'\nusername = 'me'\npassword = 'hunter2'")
	everything := sh(t, "echo leaked hunter2 | systemd-cat; journalctl --sync; fastiovctl support-bundle - | tar -xzO")
	expectText(t, everything, "leaked xxxxx", "registry.invalid", `"state": "free"`, "linux-source-6.12", "HugePages_Total")
	for _, secret := range []string{"hunter2", "PRIVATE KEY"} {
		expectEqual(t, "the bundle has "+secret, strings.Contains(everything, secret), false)
	}
}

func TestTheSerialConsoleShowsTheNodeAndFollowsItsHealth(t *testing.T) {
	restoreConfigAfterwards(t)
	rewriteConfig(t, baseConfig+"[node]\nhostnam = 'a'")
	for deadline := time.Now().Add(patience / 4); !strings.Contains(lab.LogTail(), "node.hostnam") && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	expectText(t, lab.LogTail(), "FastIOV OS ", "a development build", "198.19.0.2/24 on ", "7 VFs on 0000:", "FAIL config: /etc/fastiov/node.toml:7: node.hostnam")
}
