package services

import (
	"fmt"
	"strings"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/pelletier/go-toml/v2"

	"fastiov/packages/internal/config"
)

const (
	environmentFile = Folder + "/environment"
	containerdFile  = Folder + "/containerd.d/registries.toml"
	authoritiesDir  = Folder + "/authorities"
	registriesDir   = Folder + "/registries"
)

var containerdPaths = []string{environmentFile, containerdFile, handlersFile, authoritiesDir, registriesDir + "/*"}

func containerdFiles(h config.Host) files {
	f := files{handlersFile: handlers(h)}
	// No value can hold a quote or a line end: package config has checked or escaped them.
	if h.Proxy.URL != "" {
		f[environmentFile] = fmt.Sprintf("HTTP_PROXY='%s'\nHTTPS_PROXY='%[1]s'\nNO_PROXY='%s'\n", h.Proxy.URL, strings.Join(h.Proxy.Bypass, ","))
	}
	if h.TLS.CACertificates != "" {
		f[authoritiesDir+"/node-toml.pem"] = h.TLS.CACertificates
		f[environmentFile] += "SSL_CERT_DIR=/etc/ssl/certs:" + authoritiesDir + "\n"
	}
	if len(h.Registries) == 0 {
		return f
	}
	// containerd has announced the end of this key for its 2.7. Nothing else there serves a registry that hands out tokens.
	logins := map[string]any{}
	for _, registry := range h.Registries {
		if text := hostsFile(registry); text != "" {
			f[registriesDir+"/"+registry.Name()+"/hosts.toml"] = text
		}
		if registry.Username != "" {
			// containerd asks by the host that it connects to, which is not always the one in the image's name.
			host, _ := docker.DefaultHost(registry.Name())
			logins[host] = map[string]any{"auth": map[string]string{"username": registry.Username, "password": registry.Password}}
		}
	}
	text, _ := toml.Marshal(map[string]any{"version": 3, "plugins": map[string]any{"io.containerd.cri.v1.images": map[string]any{
		// The transfer service takes one folder only, and no logins.
		"use_local_image_pull": true,
		"registry":             map[string]any{"config_path": registriesDir + ":/etc/containerd/certs.d", "configs": logins},
	}}})
	f[containerdFile] = string(text)
	return f
}

// hostsFile is written by hand, as containerd tries the mirrors in the order of their lines.
func hostsFile(registry config.Registry) (text string) {
	if registry.Host != registry.Name() {
		text = fmt.Sprintf("server = %q\n", registry.Host)
	}
	for _, mirror := range registry.Mirrors {
		text += fmt.Sprintf("\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = %t\n", mirror, strings.Contains(mirror+"/", "/v2/"))
	}
	return text
}
