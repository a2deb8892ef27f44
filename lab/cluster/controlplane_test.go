//go:build cluster

package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
)

const apiServer = "https://" + machine.Gateway + ":6443"

// writeCredentials makes one certificate, which is the authority, the server's and the administrator's.
func (c *cluster) writeCredentials(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	pair.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab", Organization: []string{"system:masters"}}, IPAddresses: []net.IP{net.ParseIP(machine.Gateway)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	pair.Must(t, err)
	private, err := x509.MarshalECPrivateKey(key)
	pair.Must(t, err)
	c.authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	private = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})
	encode := base64.StdEncoding.EncodeToString
	kubeconfig := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"clusters": [{"name": "lab", "cluster": {"server": %q, "certificate-authority-data": %q}}],
		"users": [{"name": "lab", "user": {"client-certificate-data": %[2]q, "client-key-data": %q}}],
		"contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": "default"}}]}`, apiServer, encode(c.authority), encode(private))
	for name, text := range map[string][]byte{"crt": c.authority, "key": private, "kubeconfig": []byte(kubeconfig)} {
		pair.Must(t, os.WriteFile(c.file(name), text, 0o600))
	}
}

// start runs a server in the control plane's folder until the test ends. Its log is kept in out/kubernetes.
func (c *cluster) start(t *testing.T, format string, values ...any) {
	line := fmt.Sprintf(format, values...)
	server := c.onPeer(t.Context(), fmt.Sprintf("mkdir -p out/kubernetes; exec &>out/kubernetes/%s.log; cd %s; exec %s", strings.Fields(line)[0], c.folder, line))
	pair.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
}

func (c *cluster) startControlPlane(t *testing.T) {
	c.writeCredentials(t)
	c.start(t, "etcd --data-dir etcd --unsafe-no-fsync")
	c.start(t, `kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address %s --advertise-address %[1]s --service-cluster-ip-range 10.96.0.0/16 \
		--tls-cert-file crt --tls-private-key-file key --client-ca-file crt --kubelet-client-certificate crt --kubelet-client-key key \
		--service-account-key-file key --service-account-signing-key-file key --service-account-issuer lab --kubelet-preferred-address-types InternalIP \
		--authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --enable-bootstrap-token-auth`, machine.Gateway)
	c.await(t, "readyz check passed", "kubectl get --raw '/readyz?verbose'")
	const client = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0"
	c.start(t, "kube-scheduler %s", client)
	c.start(t, `kube-controller-manager %s --cluster-signing-cert-file crt --cluster-signing-key-file key --root-ca-file crt \
		--service-account-private-key-file key --node-monitor-grace-period 5m`, client)

	for _, kind := range [][3]string{
		{"NetworkAttachmentDefinition", "network-attachment-definitions", "k8s.cni.cncf.io/v1"},
		{"IPPool", "ippools", "whereabouts.cni.cncf.io/v1alpha1"},
		{"OverlappingRangeIPReservation", "overlappingrangeipreservations", "whereabouts.cni.cncf.io/v1alpha1"},
	} {
		group, version, _ := strings.Cut(kind[2], "/")
		c.apply(t, fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"metadata": {"name": "%[2]s.%[3]s"}, "spec": {"group": %[3]q, "scope": "Namespaced", "names": {"kind": %[1]q, "plural": %[2]q},
			"versions": [{"name": %[4]q, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
			kind[0], kind[1], group, version))
	}
	c.sh(t, `kubectl wait --for condition=Established --timeout 5m crd --all
		kubectl apply -f kubernetes -f kubernetes/examples/network.yaml -f lab/cluster/testdata/cluster.yaml -f lab/cluster/testdata/networks.yaml`)
}
