package main

import (
	"fmt"
	"strings"

	"fastiov/lab/internal/registry"
)

var users = map[string]string{
	"test-image-user-uid": "1002", "test-image-user-username": "www-data",
	"test-image-user-uid-group": "1003:1003", "test-image-user-username-group": "www-data:1003",
}

// standIns gives each of critest's images what its specs look for. effectiveUID is a program that prints that.
func standIns(effectiveUID []byte) func(name, tag string) registry.Image {
	return func(name, tag string) registry.Image {
		image := registry.Image{User: users[name], Command: []string{"sh"}, Files: map[string]registry.File{}}
		add := func(path, text string) { image.Files[path] = registry.File{Text: text, Mode: 0o644} }
		addScript := func(name, text string) {
			image.Files["bin/"+name] = registry.File{Text: "#!/bin/sh\n" + text + "\n", Mode: 0o755}
		}
		// Debian's busybox lacks these.
		addScript("pgrep", `exec pidof "$1"`)
		addScript("ipcs", "exec cat /proc/sysvipc/shm")
		switch {
		case name == "nginx" || name == "httpd" || strings.HasPrefix(name, "hostnet-nginx"):
			port := map[bool]int{false: 80, true: 12003}[strings.HasPrefix(name, "hostnet")]
			add("www/index.html", "served\n")
			add("var/run/nginx.pid", "")
			addScript("nginx", fmt.Sprintf("trap exit TERM; echo httpd; echo $$ >/var/run/nginx.pid; httpd -f -p %d -h /www & wait", port))
			image.Command = []string{"nginx", "master process"}
		case name == "nonewprivs":
			image.Files["bin/effective-uid"] = registry.File{Text: string(effectiveUID), Mode: 0o4755}
			image.Command = []string{"effective-uid"}
		case name == "test-image-predefined-group":
			image.User = "1000"
			add("etc/passwd", "root:x:0:0::/root:/bin/sh\ndefault-user:x:1000:1000::/:/bin/sh\n")
			add("etc/group", "root:x:0:\ndefault-user:x:1000:\ngroup-defined-in-image:x:50000:default-user\n")
		// All its tags are one image.
		case name == "test-image-tags":
			add(name, "")
		default:
			add(name+"-"+tag, "")
		}
		return image
	}
}
