package command

import "testing"

func TestTuneRefusesBadInputBeforeItStartsAnything(t *testing.T) {
	r := newRig(t)
	for line, want := range map[string]string{
		"--pods 1": "--pods: 1 is refused", "--pods -3": "accepted: 2 to 1000", "--trials 201": "accepted: 2 to 200", "--rounds 0": "--rounds: 0",
		"--memory 512": "a size with its unit", "--memory 1MiB": "at least 64 MiB", "--network veth": `accepted: "vf"`, "--reset --pods 4": "none of the others",
	} {
		r.expect("tune "+line, 1, want)
	}
	r.write(r.ConfigPath, "[admission]\nlimits = 'none'")
	r.expect("tune", 1, `admission.limits = "none"`)
}
