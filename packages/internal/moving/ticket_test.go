package moving

import "testing"

func TestATicketHoldsForItsPodAndOnlyWhileItsIssuerHasIt(t *testing.T) {
	desk, issued := Desk(t.TempDir()), &Ticket{Pod: "a/b"}
	if err := desk.Issue(issued); err != nil {
		t.Fatal(err)
	}
	if other, err := desk.Find("a/c"); other != nil || err != nil {
		t.Errorf("another pod found %v and %v", other, err)
	}
	found, err := desk.Find("a/b")
	if found == nil {
		t.Fatalf("its pod found nothing: %v", err)
	}
	defer found.Close()
	issued.Close()
	found.AwaitLapse()
	if stale, err := desk.Find("a/b"); stale != nil || err != nil {
		t.Errorf("after its lapse: %v and %v", stale, err)
	}
}
