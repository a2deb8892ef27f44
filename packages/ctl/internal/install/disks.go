package install

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/spelling"
)

// minSize is that of the layout, with a little room for images.
const minSize = 8 << 30

// Disk is a block device as lsblk gives it, with the partitions and mappings on it.
type Disk struct {
	Path, Type, Model, Serial string
	Size                      int64
	ReadOnly                  bool   `json:"ro"`
	Removable                 bool   `json:"rm"`
	Transport                 string `json:"tran"`
	FSType, PTType            string
	PartLabel, PartUUID       string
	Mountpoint                string
	Children                  []Disk
	// scribbled is set for data that has no signature.
	scribbled bool
}

// Disks lists the whole disks, once udev knows what they hold.
func (n Node) Disks(ctx context.Context) ([]Disk, error) {
	if _, err := n.Output(ctx, "udevadm", "settle"); err != nil {
		return nil, err
	}
	text, err := n.Output(ctx, "lsblk", "--json", "--bytes", "--tree", "--output",
		"PATH,TYPE,MODEL,SERIAL,SIZE,RO,RM,TRAN,FSTYPE,PTTYPE,PARTLABEL,PARTUUID,MOUNTPOINT")
	if err != nil {
		return nil, err
	}
	var list struct{ BlockDevices []Disk }
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		return nil, fmt.Errorf("reading lsblk's list: %w", err)
	}
	disks := slices.DeleteFunc(list.BlockDevices, func(d Disk) bool { return d.Type != "disk" || d.Size == 0 })
	for i, d := range disks {
		disks[i].scribbled = d.PTType == "" && !startsBlank(n.Root+d.Path)
	}
	return disks, nil
}

func startsBlank(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.LimitReader(file, 4*spelling.MiB))
	return err == nil && len(bytes.Trim(start, "\x00")) == 0
}

func (d Disk) inUse() bool {
	return d.Mountpoint != "" || slices.ContainsFunc(d.Children, func(child Disk) bool { return child.Type != "part" || child.inUse() })
}

func (d Disk) holdsRoot() bool {
	return d.Mountpoint == "/" || slices.ContainsFunc(d.Children, Disk.holdsRoot)
}

// esp returns the boot partition of an installed disk.
func (d Disk) esp() (Disk, bool) {
	i := slices.IndexFunc(d.Children, func(child Disk) bool { return child.PartLabel == "fastiov-esp" })
	if i < 0 {
		return Disk{}, false
	}
	return d.Children[i], true
}

// Installed reports whether the disk holds FastIOV OS.
func (d Disk) Installed() bool {
	_, found := d.esp()
	return found
}

// content is empty for a blank disk.
func (d Disk) content() string {
	switch {
	case d.Installed():
		return "FastIOV OS"
	case len(d.Children) > 0:
		return "partitions"
	case d.FSType != "":
		return d.FSType
	case d.scribbled:
		return "data"
	}
	return ""
}

// unfit says why no name can make a disk the target.
func (d Disk) unfit() string {
	switch {
	case d.inUse():
		return "in use"
	case d.ReadOnly:
		return "read-only"
	case d.Size < minSize:
		return "smaller than " + spelling.FormatSize(minSize)
	}
	return ""
}

func (d Disk) portable() bool { return d.Removable || d.Transport == "usb" }

func (d Disk) String() string {
	facts := []string{fmt.Sprintf("%.1f GiB", float64(d.Size)/(1<<30)), d.Model, "", "holds " + cmp.Or(d.content(), "nothing"), d.unfit()}
	if d.Serial != "" {
		facts[2] = "serial " + d.Serial
	}
	if d.portable() {
		facts = append(facts, "removable")
	}
	return d.Path + " (" + strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ", ") + ")"
}

// Choose returns the disk that a name, a path or a serial number means. Without one, it takes the only fixed disk, if that is blank.
// If it returns an installed disk, the caller decides.
func (n Node) Choose(disks []Disk, name string) (Disk, error) {
	refuse := func(format string, values ...any) (Disk, error) {
		text := fmt.Sprintf(format, values...) + "; nothing was written"
		for _, d := range disks {
			text += "\n  " + d.String()
		}
		return Disk{}, errors.New(text)
	}
	matching := func(want func(Disk) bool) []Disk {
		return slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return !want(d) })
	}
	if name != config.AnyDisk {
		path, _ := filepath.EvalSymlinks(filepath.Join(n.Root, "/dev", strings.TrimPrefix(name, "/dev/")))
		switch named := matching(func(d Disk) bool { return n.Root+d.Path == path || d.Serial == name && name != "" }); {
		case len(named) != 1:
			return refuse("%.80q names %d whole disks, and must name one", name, len(named))
		case named[0].unfit() != "":
			return refuse("%s is %s", named[0].Path, named[0].unfit())
		default:
			return named[0], nil
		}
	}
	fit := matching(func(d Disk) bool { return d.unfit() == "" && !d.portable() })
	switch installed := slices.IndexFunc(fit, Disk.Installed); {
	case installed >= 0:
		return fit[installed], nil
	case len(fit) == 0:
		return refuse("there is no free, fixed disk of %s or more", spelling.FormatSize(minSize))
	case len(fit) > 1:
		return refuse("%d disks would do: name one", len(fit))
	case fit[0].content() != "":
		return refuse("%s holds %s: name it, to erase that", fit[0].Path, fit[0].content())
	}
	return fit[0], nil
}

// BootDisk returns the disk that holds the running node's state.
func BootDisk(disks []Disk) (Disk, bool) {
	for _, d := range disks {
		if d.holdsRoot() {
			return d, true
		}
	}
	return Disk{}, false
}

// ErrInstalled is the error of a machine that runs from a disk of its own.
var ErrInstalled = errors.New("the node runs from a fixed disk already")

// ChooseUnattended is Choose for a name that each boot reads again. A path may have come to mean another disk,
// so no disk is erased while the machine has an installed one.
func (n Node) ChooseUnattended(disks []Disk, name string) (Disk, error) {
	if own, found := BootDisk(disks); found && !own.portable() {
		return Disk{}, ErrInstalled
	}
	named, err := n.Choose(disks, name)
	if fixed, _ := n.Choose(disks, config.AnyDisk); !named.Installed() && fixed.Installed() {
		return fixed, nil
	}
	return named, err
}
