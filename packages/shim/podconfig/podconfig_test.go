package podconfig

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// fill sets three in four of a message's fields, those that Decode must skip too.
func fill(random *rand.Rand, m protoreflect.Message) {
	scalar := func(field protoreflect.FieldDescriptor) protoreflect.Value {
		switch field.Kind() {
		case protoreflect.StringKind:
			return protoreflect.ValueOfString(fmt.Sprint([]string{"é", kataPrefix}[random.IntN(2)], random.IntN(100)))
		case protoreflect.Int64Kind:
			return protoreflect.ValueOfInt64(int64(random.Uint64()) >> random.IntN(64))
		case protoreflect.EnumKind:
			return protoreflect.ValueOfEnum(protoreflect.EnumNumber(random.IntN(4)))
		}
		return protoreflect.Value{}
	}
	for i := range m.Descriptor().Fields().Len() {
		switch field := m.Descriptor().Fields().Get(i); {
		case random.IntN(4) == 0:
		case field.IsMap():
			for range random.IntN(3) {
				m.Mutable(field).Map().Set(scalar(field.MapKey()).MapKey(), scalar(field.MapValue()))
			}
		case field.Message() != nil && !field.IsList():
			fill(random, m.Mutable(field).Message())
		case !scalar(field).IsValid():
		case field.IsList():
			for range random.IntN(3) {
				m.Mutable(field).List().Append(scalar(field))
			}
		default:
			m.Set(field, scalar(field))
		}
	}
}

func encodeRandomPod(t *testing.T, random *rand.Rand) []byte {
	pod := &cri.PodSandboxConfig{}
	fill(random, pod.ProtoReflect())
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(pod)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func decodeWithTheCRI(t *testing.T, encoded []byte) *Config {
	pod := &cri.PodSandboxConfig{}
	if err := proto.Unmarshal(encoded, pod); err != nil {
		t.Fatal(err)
	}
	namespaces, resources := pod.GetLinux().GetSecurityContext().GetNamespaceOptions(), pod.GetLinux().GetResources()
	config := &Config{
		Name: pod.GetMetadata().GetName(), Namespace: pod.GetMetadata().GetNamespace(), Hostname: pod.GetHostname(),
		LogFolder: pod.GetLogDirectory(), CgroupParent: pod.GetLinux().GetCgroupParent(), Sysctls: map[string]string{},
		HostNetwork: namespaces.GetNetwork() == cri.NamespaceMode_NODE,
		HostPID:     namespaces.GetPid() == cri.NamespaceMode_NODE,
		HostIPC:     namespaces.GetIpc() == cri.NamespaceMode_NODE,
		CPUPeriod:   resources.GetCpuPeriod(), CPUQuota: resources.GetCpuQuota(), MemoryLimit: resources.GetMemoryLimitInBytes(),
		MemoryOverhead: pod.GetLinux().GetOverhead().GetMemoryLimitInBytes(), KataAnnotations: map[string]string{},
	}
	for name, value := range pod.GetAnnotations() {
		if strings.HasPrefix(name, "io.katacontainers.") {
			config.KataAnnotations[name] = value
		}
	}
	maps.Copy(config.Sysctls, pod.GetLinux().GetSysctls())
	if dns := pod.GetDnsConfig(); dns != nil {
		config.DNS = &DNS{dns.Servers, dns.Searches, dns.Options}
	}
	return config
}

func TestDecodeAgreesWithTheCRIsOwnCode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		encoded := encodeRandomPod(t, random)
		if round%3 == 0 {
			encoded = append(encoded, encodeRandomPod(t, random)...)
		}
		got, err := Decode(encoded)
		if want := decodeWithTheCRI(t, encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("round %d: got %+v, %v; want %+v", round, got, err, want)
		}
	}
}

func TestAConfigurationThatIsCutShortIsRefused(t *testing.T) {
	const linux, resources, quota = linuxField<<3 | 2, resourcesField<<3 | 2, cpuQuotaField << 3
	for _, encoded := range [][]byte{{linux, 5, 0}, {linux, 4, resources, 2, quota, 0x80}} {
		if config, err := Decode(encoded); err == nil {
			t.Errorf("% x came to %+v", encoded, config)
		}
	}
}

func FuzzWhateverTheCRIsOwnCodeReadsIsReadTheSame(f *testing.F) {
	seed, _ := proto.Marshal(&cri.PodSandboxConfig{
		Hostname: "a", DnsConfig: &cri.DNSConfig{Servers: []string{"b"}},
		Linux: &cri.LinuxPodSandboxConfig{Sysctls: map[string]string{"c": "d"}, Resources: &cri.LinuxContainerResources{CpuQuota: -1}},
	})
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		got, err := Decode(encoded)
		if proto.Unmarshal(encoded, &cri.PodSandboxConfig{}) != nil {
			return
		}
		if want := decodeWithTheCRI(t, encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	})
}
