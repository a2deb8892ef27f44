//go:build e2e

package e2e

import (
	"path"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// ownPIDs is how kubelet runs a container unless the pod asks to share its processes.
var ownPIDs = object{"linux": object{"security_context": object{"namespace_options": object{"pid": 1}}}}

func TestContainersOfOnePod(t *testing.T) {
	freshNode(t, usual)
	pod := runPod(t, object{
		"hostname":   "shop",
		"dns_config": object{"servers": []string{"198.18.0.1"}, "searches": []string{"lab.test"}, "options": []string{"ndots:2"}},
		"linux":      object{"sysctls": object{"net.core.somaxconn": "77", "net.ipv4.conf.eth0.arp_ignore": "1"}},
	})
	server := pod.run(t, "echo from the server >/dev/shm/note; echo served >/tmp/index.html; exec httpd -f -h /tmp")

	t.Run("share its loopback, its shared memory and its processes, but not their roots", func(t *testing.T) {
		client := pod.run(t, "until wget -qO- http://localhost 2>/dev/null; do :; done; cat /dev/shm/note; ps; [ ! -e /tmp/index.html ]")
		expectText(t, outputOf(t, client), "served", "from the server", "httpd -f")
	})

	t.Run("have the kernel's usual timers", func(t *testing.T) {
		expectEqual(t, "slack", strings.TrimSpace(execIn(t, server, "cat /proc/self/timerslack_ns")), "50000")
	})

	t.Run("can open the standard devices, but not the guest's root, console or log", func(t *testing.T) {
		const script = `cd /dev; for name in null zero full random urandom ptmx; do true <>$name || exit; done
			for name in block/pmem0 tty/ttyS0 mem/kmsg; do
				case $name in block/*) kind=b ;; *) kind=c ;; esac
				mknod ${name#*/} $kind $(tr : ' ' </sys/class/$name/dev) || exit
				head -c 0 ${name#*/} 2>&1
			done; true`
		const refusals = "head: pmem0: Operation not permitted\nhead: ttyS0: Operation not permitted\nhead: kmsg: Operation not permitted"
		expectEqual(t, "in the first", execIn(t, server, script), refusals)
		expectEqual(t, "in a later one", outputOf(t, pod.run(t, script)), refusals)
	})

	t.Run("may raise their limit on open files", func(t *testing.T) {
		expectEqual(t, "limit", outputOf(t, pod.run(t, "ulimit -n 65536 && ulimit -n")), "65536")
	})

	t.Run("get its host name and its sysctls", func(t *testing.T) {
		got := execIn(t, server, "hostname; cat /etc/hostname /proc/sys/net/core/somaxconn /proc/sys/net/ipv4/conf/eth0/arp_ignore; hostname -i")
		expectText(t, got, "shop\nshop\n77\n1\n198.18.")
	})

	t.Run("resolve names by its DNS settings", func(t *testing.T) {
		dns := lab.PeerCommand(t.Context(), "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
			"--local=/lab.test/", "--host-record=database.lab.test,198.18.0.1")
		must(t, dns.Start())
		t.Cleanup(func() { _ = dns.Wait() })
		expectText(t, execIn(t, server, "cat /etc/resolv.conf; ping -c 1 -W 60 database"), "options ndots:2", "PING database (198.18.0.1)")
	})

	t.Run("log both streams to the last byte, and keep their exit code", func(t *testing.T) {
		container := pod.run(t, "seq 20000; echo trouble >&2; exit 42")
		expectEqual(t, "exit", exitOf(t, container), "42 Error")
		expectEqual(t, "output", sh(t, "crictl logs %s 2>/dev/null | md5sum", container), sh(t, "seq 20000 | md5sum"))
		expectEqual(t, "errors", sh(t, "crictl logs %s 2>&1 >/dev/null", container), "trouble")
	})

	t.Run("exec with input, output and an exit code", func(t *testing.T) {
		expectEqual(t, "what came back", sh(t, "seq 50000 | crictl exec -i %s cat | md5sum", server), sh(t, "seq 50000 | md5sum"))
		expectText(t, refusal(t, "crictl exec %s sh -c 'tty; exit 7'", server), "not a tty", "exit code 7")
		expectText(t, refusal(t, "crictl exec %s no-such-program", server), "no-such-program", "not found")
	})

	t.Run("exec on a terminal of the caller's size", func(t *testing.T) {
		inner := `tty; until [ "$(stty size 2>/dev/null)" = "33 101" ]; do sleep 0.1; done; echo resized; read line; echo "got $line"`
		ssh := lab.Command(bounded(t), "stty rows 33 cols 101; crictl exec -it "+server+" sh -c "+node.Quote(inner))
		expectText(t, converse(t, ssh, "resized", "hello\r"), "/dev/pts/0", "got hello")
	})

	t.Run("get SIGTERM when stopped, and SIGKILL if they ignore it", func(t *testing.T) {
		polite := pod.run(t, "trap 'echo leaving; exit 3' TERM; echo up; sleep inf & wait", ownPIDs)
		deaf := pod.run(t, "trap '' TERM; echo up; exec sleep inf", ownPIDs)
		eventually(t, "up\nup", "crictl logs %s; crictl logs %s", polite, deaf)
		sh(t, "crictl stop --timeout 300 %s; crictl stop --timeout 1 %s", polite, deaf)
		expectEqual(t, "the first's exit", exitOf(t, polite), "3 Error")
		expectEqual(t, "the second's exit", exitOf(t, deaf), "137 Error")
		expectText(t, sh(t, "crictl logs %s", polite), "leaving")
	})

	t.Run("read and write volumes, which the host keeps read-only where asked", func(t *testing.T) {
		folder := sh(t, "cd $(mktemp -d); mkdir rw ro; echo in a folder >ro/file; echo alone >single; pwd")
		container := pod.run(t, "cat /ro/file /etc/single; echo written >/rw/new; mount -o remount,bind,rw /ro; ! touch /ro/new", object{
			"mounts": []object{
				{"host_path": folder + "/rw", "container_path": "/rw"},
				{"host_path": folder + "/ro", "container_path": "/ro", "readonly": true},
				{"host_path": folder + "/single", "container_path": "/etc/single"},
			},
			"linux": object{"security_context": object{"capabilities": object{"add_capabilities": []string{"SYS_ADMIN"}}}},
		})
		expectText(t, outputOf(t, container), "in a folder\nalone", "/ro/new: Read-only file system")
		sh(t, "crictl rm %s", container)
		expectEqual(t, "on the host", sh(t, "cd %s; cat rw/new; ls ro", folder), "written\nfile")
		expectEqual(t, "its mounts in the shim", pod.mountsOf(t, container)+pod.mountsOf(t, path.Base(folder)), 0)
	})

	t.Run("meet at a pipe in a volume that they share, until the last of them goes", func(t *testing.T) {
		folder := sh(t, "mktemp -d")
		volume := object{"mounts": []object{{"host_path": folder, "container_path": "/v"}}}
		writer := pod.run(t, "mkfifo /v/pipe; exec 3<>/v/pipe; echo through >&3; echo through >&3; exec sleep inf", volume)
		for range 2 {
			reader := pod.run(t, "until [ -p /v/pipe ]; do sleep 0.1; done; read line </v/pipe; echo $line", volume)
			expectEqual(t, "what came", outputOf(t, reader), "through")
			sh(t, "crictl rm %s", reader)
		}
		sh(t, "crictl stop --timeout 0 %s; crictl rm %[1]s", writer)
		expectEqual(t, "its mounts in the shim", pod.mountsOf(t, path.Base(folder)), 0)
	})

	t.Run("go on when the start of another is cancelled halfway", func(t *testing.T) {
		guest := guestOf(t, pod.id)
		container := sh(t, "%s", pod.createScript(t, object{"command": []string{"sleep", "inf"}}))
		// The pause lets containerd's clean-up reach the shim while the guest still owes its answer.
		sh(t, `kill -STOP %d; trap 'kill -CONT %[1]d' EXIT
			crictl start %s &>/dev/null &
			until grep -q %[2]s /proc/%d/mountinfo; do sleep 0.1; done; kill $!; sleep 5`, guest.VMMPID, container, guest.ShimPID)
		eventually(t, "gone", "grep -q %s /proc/%d/mountinfo || echo gone", container, guest.ShimPID)
		expectEqual(t, "the server's answer", execIn(t, server, "wget -qO- http://localhost"), "served")
	})

	t.Run("read an unchanged program from the host once, and see any change at the next open", func(t *testing.T) {
		// The guest trusts only a change time that is some seconds old.
		file := sh(t, "file=$(mktemp); head -c 4M /dev/zero >$file; chmod +x $file; sleep 4; echo $file")
		container := pod.run(t, "exec sleep inf", object{"mounts": []object{{"host_path": file, "container_path": "/data"}}})
		mibServed := func() int {
			const served = `sum=0; for pid in $(</sys/fs/cgroup/fastiov/fastiov-%s/cgroup.procs); do
				grep -qx qemu /proc/$pid/comm || sum=$((sum + $(sed -n 's/^rchar: //p' /proc/$pid/io))); done; echo $((sum >> 20))`
			return number(t, served, pod.id)
		}
		before := mibServed()
		execIn(t, container, "for i in 1 2 3 4; do cat /data >/dev/null; done")
		if mib := mibServed() - before; mib < 4 || mib >= 8 {
			t.Errorf("the host served %d MiB of a file of 4", mib)
		}
		sh(t, "time=$(stat -c %%y %s); printf changed | dd of=%[1]s conv=notrunc status=none; touch -d \"$time\" %[1]s", file)
		expectEqual(t, "after a change that kept its size and its time", execIn(t, container, "head -c 7 /data"), "changed")
	})

	t.Run("run as their user, within limits that can change, and report their use", func(t *testing.T) {
		container := pod.run(t, "head -c 8m /dev/zero >/dev/shm/ballast; id -u; exec sleep inf", object{"linux": object{
			"resources":        object{"memory_limit_in_bytes": 32 << 20, "cpu_quota": 50000, "cpu_period": 100000},
			"security_context": object{"run_as_user": object{"value": 1000}},
		}})
		eventually(t, "1000", "crictl logs %s", container)
		sh(t, "crictl update --memory %d %s", 48<<20, container)
		expectEqual(t, "limits", execIn(t, container, "cd /sys/fs/cgroup; cat memory.max cpu.max"), "50331648\n50000 100000")

		type value struct {
			Value int64 `json:"value,string"`
		}
		report, err := node.Decode[struct {
			Stats []struct {
				CPU    struct{ UsageCoreNanoSeconds value }
				Memory struct{ WorkingSetBytes value }
			}
		}](bounded(t), host, "crictl stats -o json "+container, nil)
		must(t, err)
		if use := report.Stats[0]; use.CPU.UsageCoreNanoSeconds.Value == 0 || use.Memory.WorkingSetBytes.Value>>23 != 1 {
			t.Errorf("want some CPU time, and 8 to 16 MiB: got %+v", use)
		}
	})

	t.Run("are killed alone when they outgrow their memory", func(t *testing.T) {
		container := pod.run(t, "exec tail /dev/zero", object{"linux": object{"resources": object{"memory_limit_in_bytes": 12 << 20}}})
		expectEqual(t, "exit", exitOf(t, container), "137 OOMKilled")
	})

	t.Run("fail to start with the cause", func(t *testing.T) {
		expectText(t, refusal(t, "%s", pod.runScript(t, object{"command": []string{"no-such-program"}})), "no-such-program", "not found")
		socket := object{"mounts": []object{{"host_path": "/run/fastiov/node.sock", "container_path": "/socket"}}}
		expectText(t, refusal(t, "%s", pod.runScript(t, socket)), "/run/fastiov/node.sock", "no socket")
	})

	t.Run("have a shim that dies just before containerd would, and shows its stacks", func(t *testing.T) {
		shim := guestOf(t, pod.id).ShimPID
		expectEqual(t, "its OOM score", number(t, "cat /proc/%d/oom_score_adj", shim), -998)
		sh(t, "kill -USR1 %d", shim)
		eventually(t, "main.awaitDismissal", "journalctl -u containerd -o cat")
	})

	t.Run("outlive a restart of containerd and of the node daemon", func(t *testing.T) {
		sh(t, "systemctl restart containerd fastiov-node")
		expectText(t, execIn(t, server, node.PingPeer), "bytes from 198.18.0.1")
	})

	t.Run("end with the pod", func(t *testing.T) {
		sh(t, "crictl stopp %s", pod.id)
		expectEqual(t, "exit", exitOf(t, server), "137 Error")
		expectEqual(t, "what is left", sh(t, "crictl rmp %s >/dev/null; crictl pods -q; crictl ps -aq", pod.id), "")
	})
}

func TestAPodThatSharesItsProcessesOutlivesTheEndOfItsGuestsMemory(t *testing.T) {
	freshNode(t, usual)
	pod := runPod(t, object{"linux": object{"resources": object{"memory_limit_in_bytes": 64 << 20}}})
	// kubelet gives this score to the containers of a Guaranteed pod.
	hog := pod.run(t, "exec tail /dev/zero", object{"linux": object{"resources": object{"oom_score_adj": -997}}})
	expectEqual(t, "exit", exitOf(t, hog), "137 OOMKilled")
	expectEqual(t, "the next container's output", outputOf(t, pod.run(t, "echo ran")), "ran")
}

func TestAPrivilegedContainerRulesItsGuestAndGetsNoDeviceOfTheHost(t *testing.T) {
	freshNode(t, usual)
	const script = "echo 7777 >/proc/sys/kernel/threads-max && cat /proc/sys/kernel/threads-max && ls /dev"
	output := outputOf(t, runPod(t, privileged).run(t, script, privileged))
	expectText(t, output, "7777\n", "null")
	if strings.Contains(output, "kvm") || strings.Contains(output, "vfio") {
		t.Errorf("it has the host's devices: %s", output)
	}
	if number(t, "cat /proc/sys/kernel/threads-max") == 7777 {
		t.Error("it changed the host's kernel")
	}
}
