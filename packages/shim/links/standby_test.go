package links

import (
	"encoding/hex"
	"net"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
)

func TestAGuestSendsByItsStandbyOnlyUnderItsMACAndNothingForTheSwitch(t *testing.T) {
	program := filter(net.HardwareAddr{2, 0, 0, 0, 0, 7})
	// The interpreter knows of no tags: the booted image's test has those.
	program[0] = bpf.LoadConstant{}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	for header, passes := range map[string]bool{
		"ffffffffffff 020000000007 0806": true, "01005e000001 020000000007 0800": true,
		"ffffffffffff 020000000008 0806": false, "ffffffffffff 060000000007 0806": false,
		"0180c2000000 020000000007 0026": false, "020000000001 020000000007 8808": false, "ffffffffffff 020000000007 88cc": false,
	} {
		frame, _ := hex.DecodeString(strings.ReplaceAll(header, " ", ""))
		if verdict, err := machine.Run(frame); err != nil || verdict != 2 != passes {
			t.Errorf("%s: got the verdict %d and %v", header, verdict, err)
		}
	}
}
