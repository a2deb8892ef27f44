package update

import (
	"errors"
	"testing"
)

func TestUnderSecureBootNeitherAnUpdateNorARollbackStagesWhatTheFirmwareWouldRefuse(t *testing.T) {
	r := newRig(t)
	r.updateTo("3")
	r.enforceSecureBoot()
	r.expect(r.stage("4", Request{}), "Secure Boot would refuse fastiov_4.efi")
	r.expect(r.Rollback(t.Context()), "Secure Boot would refuse fastiov_2.efi")
	r.expectStatus("3 idle [{3 good 0} {2 good 0}] []")
}

func TestATrialDoesNotReturnToAVersionThatTheFirmwareWouldRefuse(t *testing.T) {
	r := newRig(t)
	r.expect(r.stage("3", Request{}), "is staged")
	r.boot()
	r.enforceSecureBoot()
	r.expect(r.Rollback(t.Context()), "Secure Boot would refuse fastiov_2.efi")
	r.must(r.try(errors.New("no pod")))
	r.expectStatus("3 idle [{3 good 0} {2 good 0}] []")
}

// enforceSecureBoot allows no key.
func (r *rig) enforceSecureBoot() {
	r.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", "\x06\x00\x00\x00\x01")
}
