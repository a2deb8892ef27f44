package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/bootmenu"
	"fastiov/packages/ctl/internal/delivery"
	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/ctl/internal/services"
	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/config"
)

const (
	// urlFile starts fastiov-fetch-config.service, and goes when that has succeeded.
	urlFile = services.Folder + "/config-url"
	// netbootConfig is the netboot.toml that was built into the UKI.
	netbootConfig = "/run/fastiov-release/node.toml"
)

func (n Node) configBootCommand() *cobra.Command {
	return &cobra.Command{
		Use: "boot", Short: "Take a delivered node.toml, and configure the services before they start", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Whatever fails, the node still gets the keys and addresses that it has.
			errs := []error{n.offerFile(cmd, "netboot", n.System.Root+netbootConfig)}
			for _, folder := range bootmenu.Folders {
				errs = append(errs, n.offerFromBootDisk(cmd, n.System.Root+folder+"/node.toml"), install.ConfirmBoot(n.System.Root+folder))
			}
			if n.Credentials != "" {
				errs = append(errs, n.offerFile(cmd, "credential", filepath.Join(n.Credentials, "fastiov.node.toml")))
			}
			c := config.Adopt(n.ConfigPath, n.LastGoodPath)
			errs = append(errs, n.System.Boot(cmd.Context(), c.Host), config.Keep(c, config.PathOfVersion(n.LastGoodPath, n.version())))
			address := []byte(c.Host.Node.ConfigURL)
			if len(address) == 0 && n.Credentials != "" {
				address, _ = os.ReadFile(filepath.Join(n.Credentials, "fastiov.node.url"))
			}
			if len(address) > 0 {
				errs = append(errs, atomicfile.Write(n.System.Root+urlFile, address))
			}
			// A diskless node has its cores in the file that is yet to come.
			if len(address) == 0 || c.Host.Dedicated.CPUs != "" {
				if err := n.setCoresAside(cmd.Context(), c); err != nil {
					cmd.Println(err)
				}
			}
			return errors.Join(errs...)
		},
	}
}

func (n Node) offerFromBootDisk(cmd *cobra.Command, path string) error {
	if _, err := os.Stat(path + ".txt"); err == nil {
		cmd.Printf("%s.txt is ignored: name it node.toml\n", path)
	}
	if !n.encryption().On() {
		return n.offerFile(cmd, "boot-disk", path)
	}
	if _, err := os.Stat(path); err == nil {
		cmd.Printf("%s is ignored: anybody with the disk could have written it, and the state is encrypted\n", path)
	}
	return nil
}

func (n Node) offerFile(cmd *cobra.Command, source, path string) error {
	text, err := config.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return n.offer(cmd, source, path, text)
}

func (n Node) offer(cmd *cobra.Command, source, name string, text []byte) error {
	taken, err := n.inbox().Offer(source, text)
	if err != nil {
		return fmt.Errorf("taking %s: %w", name, err)
	}
	if taken {
		cmd.Printf("%s is now %s\n", name, n.ConfigPath)
	}
	return nil
}

func (n Node) awaitedURL() string {
	address, _ := os.ReadFile(n.System.Root + urlFile)
	return string(address)
}

func (n Node) configFetchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "fetch", Short: "Take node.toml from its URL, and apply it", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address := n.awaitedURL()
			if address == "" {
				return nil
			}
			// A login page or a mistake on the server replaces nothing.
			d, err := n.readURL(cmd.Context(), address)
			if err != nil {
				return err
			}
			return n.locked(func() error {
				if n.awaitedURL() != address {
					return nil // An operator has applied another file meanwhile.
				}
				if err := n.checkStillReachable(d); err != nil {
					return err
				}
				if err := n.offer(cmd, delivery.URL, d.name, d.text); err != nil {
					return err
				}
				var done changes
				if err := n.apply(cmd.Context(), &done); err != nil {
					return err
				}
				cmd.Print(done)
				return os.Remove(n.System.Root + urlFile)
			})
		},
	}
}
