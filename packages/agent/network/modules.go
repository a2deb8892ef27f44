package network

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// moduleFolder is the running kernel's.
func moduleFolder() string {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // Only a bad address can fail it.
	return path.Join("/usr/lib/modules", unix.ByteSliceToString(kernel.Release[:]))
}

// modulesFor returns the files that drive a device, in the order in which they load.
func modulesFor(folder, deviceAlias string) ([]string, error) {
	aliases, err := os.ReadFile(path.Join(folder, "modules.alias"))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(aliases)) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "alias" {
			if matches, _ := path.Match(words[1], deviceAlias); matches {
				return modulesNamed(folder, words[2])
			}
		}
	}
	return nil, fmt.Errorf("the guest has no driver for %s", deviceAlias)
}

// modulesNamed returns a module's file after those that it needs. One that is built in has none.
func modulesNamed(folder, name string) ([]string, error) {
	plain := strings.NewReplacer("-", "_", ".ko", "")
	for _, list := range []string{"modules.dep", "modules.builtin"} {
		text, err := os.ReadFile(path.Join(folder, list))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			file, needs, isModule := strings.Cut(strings.TrimSpace(line), ":")
			switch {
			case plain.Replace(path.Base(file)) != plain.Replace(name):
			case isModule:
				modules := append([]string{file}, strings.Fields(needs)...)
				slices.Reverse(modules)
				return modules, nil
			default:
				return nil, nil
			}
		}
	}
	return nil, fmt.Errorf("the guest's kernel has no module %s", name)
}

// loadNamed takes a module's name, and then its parameters.
func loadNamed(line string) error {
	name, parameters, _ := strings.Cut(line, " ")
	modules, err := modulesNamed(moduleFolder(), name)
	if err == nil && modules == nil && parameters != "" {
		return fmt.Errorf("%s is built into the guest's kernel: give its parameters in kernel_params", name)
	}
	if err != nil {
		return err
	}
	return loadAll(modules, parameters)
}

// loadAll gives the parameters to the last.
func loadAll(modules []string, parameters string) error {
	for i, module := range modules {
		own := ""
		if i == len(modules)-1 {
			own = parameters
		}
		if err := load(path.Join(moduleFolder(), module), own); err != nil {
			return fmt.Errorf("loading %s: %w", path.Base(module), err)
		}
	}
	return nil
}

func load(module, parameters string) error {
	file, err := os.Open(module)
	if err != nil {
		return err
	}
	defer file.Close()
	switch err := unix.FinitModule(int(file.Fd()), parameters, 0); {
	case !errors.Is(err, unix.EEXIST):
		return err
	case parameters != "":
		return errors.New("it is loaded already, and so can take no parameters")
	}
	return nil
}
