package command

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
)

// encrypt puts the node's state under LUKS2, with a TPM token for these PCRs.
func (r *rig) encrypt(pcrs string) {
	r.write(r.System.Root+"/sys/block/dm-0/dm/name", "usr\n")
	r.write(r.System.Root+"/sys/block/dm-0/slaves/vda3", "")
	r.write(r.System.Root+"/sys/block/dm-1/dm/name", "root\n")
	r.write(r.System.Root+"/sys/block/dm-1/slaves/vda6", "")
	r.Output = func(ctx context.Context, command ...string) (string, error) {
		return "hunter-two\n", r.run(ctx, command...)
	}
	r.write(r.System.Root+"/dev/vda6", strings.Repeat("\x00", 4096)+`{"tokens": {"0": {"type": "systemd-tpm2", "tpm2-pcrs": [`+pcrs+"]}}}\x00\x00")
	r.ran = nil
}

var sealedPCRs = "7:sha256+12:sha256+13:sha256+15:sha256=" + strings.Repeat("0", 64)

func enrolment(pcrs string) string {
	return "systemd-cryptenroll --unlock-key-file=/var/lib/fastiov/recovery-key --tpm2-device=auto --tpm2-pcrs=" + pcrs + " --wipe-slot=tpm2 /dev/vda6"
}

func TestTheFirstBootMakesARecoveryKeyAndSealsAndALaterOneKeepsThatKey(t *testing.T) {
	r := bootedRig(t, "")
	r.write(r.System.Root+"/var/lib/fastiov/installed", "")
	r.expect("encryption suspend", 1, "is not encrypted")

	r.encrypt("")
	r.expect("check", 1, "suspended")
	r.expect("encryption resume", 0)
	r.expectRan("systemd-cryptenroll --unlock-tpm2-device=auto --recovery-key --wipe-slot=recovery /dev/vda6", enrolment(sealedPCRs))
	r.expect("encryption recovery-key --json", 0, `{"recovery_key":"hunter-two"}`)

	r.encrypt("7, 12, 13, 15")
	r.expect("check", 0, "sealed in the TPM")
	r.expect("encryption resume", 0, "sealed")
	r.expect("encryption suspend", 0)
	r.expectRan(enrolment(""))

	r.encrypt("")
	trial := r.System.Root + "/boot/EFI/Linux/fastiov_1.2+2-1.efi"
	r.write(trial, "")
	r.expect("encryption resume", 0, "suspended")
	r.expectRan()
	if err := os.Rename(trial, strings.Replace(trial, "+2-1", "", 1)); err != nil {
		t.Fatal(err)
	}
	r.expect("encryption resume", 0)
	r.expectRan(enrolment(sealedPCRs))
}

func TestABootThatNeededTheRecoveryKeyIsReportedAndSealedOnlyByHand(t *testing.T) {
	r := bootedRig(t, "")
	r.encrypt("7, 12, 13, 15")
	r.write(r.System.Root+"/var/lib/fastiov/recovery-key", "hunter-two")
	r.write(r.System.Root+"/run/fastiov-asked-for-key", "")
	r.expect("encryption resume", 0, "stale")
	r.expect("check", 1, "would ask for the recovery key")
	r.expect("encryption seal", 0, "sealed")
	r.expectRan(enrolment(sealedPCRs+"+14:sha256"), enrolment(sealedPCRs))
}

func TestAFailureShowsNoRecoveryKey(t *testing.T) {
	r := bootedRig(t, "")
	r.encrypt("")
	r.Output = func(context.Context, ...string) (string, error) {
		return "", errors.New("key " + strings.Repeat("cbdefghi-", 7) + "jklnrtuv, no wipe")
	}
	r.expect("encryption seal", 1, "key xxxxx, no wipe")
}

func TestNothingIsInstalledByHandWhileNodeTomlIsRefused(t *testing.T) {
	bootedRig(t, "install.encrypt = true\ntime.server = 'a'").expect("install", 1, "time.server: unknown key", "nothing was written")
}

func TestAnEncryptedNodeTakesNoFileFromItsFATPartition(t *testing.T) {
	r := bootedRig(t, "node.hostname = 'mine'")
	r.encrypt("7")
	r.write(r.System.Root+"/boot/node.toml", "node.hostname = 'planted'")
	r.expect("config boot", 0, "boot/node.toml is ignored")
	r.expectHostname("mine")
}

func TestANodeThatWasInstalledWithoutTheEncryptionThatItAsksForSaysSo(t *testing.T) {
	r := bootedRig(t, "install.encrypt = true")
	r.expect("check", 0)
	r.write(r.System.Root+"/var/lib/fastiov/installed", "")
	r.expect("check", 1, "installed without it")
}
