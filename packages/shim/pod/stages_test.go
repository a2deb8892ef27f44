package pod

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

func TestAWaitForAStageUsesNoneOfTheStartsTimeAndOutlastsTheDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod("a", "", timeline.Record(os.DevNull))
		p.grant = nodeapi.Grant{StartTimeout: time.Minute, Stages: []nodeapi.Stage{nodeapi.StageSetup}}
		ctx, cancel := p.boundStart(t.Context())
		defer cancel()
		began := time.Now()
		diesInAnHour := func(context.Context) (io.ReadWriteCloser, error) {
			time.Sleep(time.Hour)
			return nil, io.ErrUnexpectedEOF
		}
		// Only one of these has a limit, and so makes a call.
		for _, stage := range nodeapi.Stages {
			time.Sleep(time.Second)
			if err := p.enterStage(ctx, diesInAnHour, stage); err != nil {
				t.Fatal(err)
			}
		}
		if <-ctx.Done(); time.Since(began) != time.Hour+time.Minute {
			t.Errorf("the start timed out after %s", time.Since(began))
		}
		if err := p.enterStage(ctx, diesInAnHour, nodeapi.StageSetup); !errors.Is(err, errSilence) {
			t.Errorf("got %v", err)
		}
	})
}
