package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
)

const cacheVariable = "FASTIOV_CACHE"

// becomeRoot runs this program again under sudo if it must. Either way, the build root stays the one in the
// cache of the user who ran make.
func becomeRoot() error {
	if os.Geteuid() == 0 {
		return useInvokersCache()
	}
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return errors.New("the lab needs root for its namespaces, and sudo is not installed")
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding this program: %w", err)
	}
	caches, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("finding the build root: %w", err)
	}
	cache := cmp.Or(os.Getenv(cacheVariable), filepath.Join(caches, "fastiov"))
	return syscall.Exec(sudo, append([]string{"sudo", cacheVariable + "=" + cache, self}, os.Args[1:]...), os.Environ())
}

// useInvokersCache covers `sudo lab`, which changes HOME.
func useInvokersCache() error {
	invoker, err := user.Lookup(os.Getenv("SUDO_USER"))
	if err != nil || os.Getenv(cacheVariable) != "" {
		return nil
	}
	cache := filepath.Join(invoker.HomeDir, ".cache/fastiov")
	if _, err := os.Stat(filepath.Join(cache, "root")); err != nil {
		return nil
	}
	return os.Setenv(cacheVariable, cache)
}
