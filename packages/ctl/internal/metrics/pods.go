package metrics

import (
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"fastiov/packages/ctl/internal/usage"
)

func (o output) pods(pods []usage.Pod) {
	for _, pod := range pods {
		labels := prometheus.Labels{"sandbox_id": pod.SandboxID, "namespace": pod.Namespace, "pod": pod.Name}
		o.gauge("pod_vcpus", "The guest's vCPUs.", float64(pod.VCPUs), labels)
		o.gauge("pod_memory_bytes", "The guest's RAM.", float64(pod.MemoryBytes), labels)
		o.gauge("pod_host_memory_bytes", "What QEMU and virtiofsd have besides, with the files that they cache.", float64(pod.HostMemoryBytes), labels)
		o.gauge("pod_threads", "The threads of QEMU and virtiofsd.", float64(pod.Threads), labels)
		o.metric(prometheus.CounterValue, "pod_cpu_seconds_total", "The processor time of the guest, QEMU and virtiofsd.", pod.CPUSeconds, labels)
	}
}

// Text returns only the pods' metrics, as a scrape would.
func Text(pods []usage.Pod) (string, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { output(to).pods(pods) }))
	families, err := registry.Gather()
	var text strings.Builder
	for _, family := range families {
		_, failure := expfmt.MetricFamilyToText(&text, family)
		err = errors.Join(err, failure)
	}
	return text.String(), err
}
