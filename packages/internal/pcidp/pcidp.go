// Package pcidp reads the SR-IOV device plugin's config.json, which sorts VFs into Kubernetes resources.
package pcidp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/spelling"
)

// Path is where the SR-IOV device plugin reads the file.
const Path = "/etc/pcidp/config.json"

// Resource is an entry of resourceList.
type Resource struct {
	// Name has its prefix.
	Name            string
	ExcludeTopology bool
	selectors       []selector
}

// Selects says whether any of the resource's selectors matches a VF.
func (r Resource) Selects(vf device.Identity) bool {
	return slices.ContainsFunc(r.selectors, func(s selector) bool { return s.matches(vf) })
}

// Load returns nil if there is no file. Each mistake costs only its own resource, and has a line of the error.
func Load(path string) ([]Resource, error) {
	text, err := config.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		text, err = config.Decode(path, text)
	}
	resources := []Resource{}
	if err != nil {
		return resources, err
	}
	var file struct {
		List []json.RawMessage `json:"resourceList"`
	}
	if err := decodeStrictly(text, &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			path += fmt.Sprint(":", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")))
		}
		return resources, fmt.Errorf("%s: %w", path, err)
	}
	var mistakes []error
	for i, entry := range file.List {
		resource, err := parseResource(entry)
		if err == nil && slices.ContainsFunc(resources, func(other Resource) bool { return other.Name == resource.Name }) {
			err = fmt.Errorf("%s is listed twice", resource.Name)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: resourceList[%d] is not offered: %w", path, i, err))
			continue
		}
		resources = append(resources, resource)
	}
	return resources, errors.Join(mistakes...)
}

func decodeStrictly(text []byte, to any) error {
	if err := json.Unmarshal(text, new(any)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(to); err != nil {
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func parseResource(text []byte) (Resource, error) {
	var entry struct {
		ResourceName, ResourcePrefix, DeviceType string
		ExcludeTopology                          bool
		Selectors                                json.RawMessage
	}
	if err := decodeStrictly(text, &entry); err != nil {
		return Resource{}, err
	}
	name := cmp.Or(entry.ResourcePrefix, "intel.com") + "/" + entry.ResourceName
	if _, ok := spelling.Resource(name); !ok {
		return Resource{}, fmt.Errorf("%.100q is refused; accepted: %s", name, spelling.AcceptedResource)
	}
	if entry.DeviceType != "" && entry.DeviceType != "netDevice" {
		return Resource{}, fmt.Errorf(`deviceType: %.40q is refused; accepted: "netDevice"`, entry.DeviceType)
	}
	// It is one object, or a list of them.
	list := []map[string]any{nil}
	if json.Unmarshal(entry.Selectors, &list[0]) != nil && json.Unmarshal(entry.Selectors, &list) != nil {
		return Resource{}, errors.New("selectors: missing or malformed; accepted: an object, or a list of objects")
	}
	resource := Resource{Name: name, ExcludeTopology: entry.ExcludeTopology}
	for _, keys := range list {
		var s selector
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if err := s.add(key, keys[key]); err != nil {
				return Resource{}, fmt.Errorf("selectors: %.40s: %w", key, err)
			}
		}
		resource.selectors = append(resource.selectors, s)
	}
	return resource, nil
}
