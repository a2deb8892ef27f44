package spelling

import (
	"regexp"
	"strings"
)

// AcceptedResource describes what Resource takes.
const AcceptedResource = `a domain that is not Kubernetes's own, a slash, and up to 63 letters, digits and '_.-', such as "example.com/front"`

var kubernetesName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)

// Resource reads the name of a Kubernetes extended resource.
func Resource(text string) (name string, ok bool) {
	domain, name, _ := strings.Cut(text, "/")
	spelled, ok := DNSName(domain)
	return text, ok && spelled == domain && !isWithin(domain, "kubernetes.io") && !strings.HasPrefix(domain, "requests.") && kubernetesName.MatchString(name)
}

// NodeLabel reads KEY=VALUE, with a key that a kubelet may give itself.
func NodeLabel(text string) (label string, ok bool) {
	key, value, hasValue := strings.Cut(text, "=")
	domain, name, hasDomain := strings.Cut(key, "/")
	if !hasDomain {
		domain, name = "none", key
	}
	spelled, ok := DNSName(domain)
	allowed := isWithin(domain, "node.kubernetes.io") || isWithin(domain, "kubelet.kubernetes.io") ||
		key == "topology.kubernetes.io/zone" || key == "topology.kubernetes.io/region"
	reserved := (isWithin(domain, "kubernetes.io") || isWithin(domain, "k8s.io")) && !allowed
	return text, ok && spelled == domain && !reserved && hasValue && kubernetesName.MatchString(name) && (value == "" || kubernetesName.MatchString(value))
}

func isWithin(name, domain string) bool { return strings.HasSuffix("."+name, "."+domain) }
