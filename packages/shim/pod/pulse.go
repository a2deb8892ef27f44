package pod

import (
	"fmt"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

// beatsToHang divides the timeout. Beats are counted and not timed, so a stall of the node itself counts as one.
const beatsToHang = 4

// takePulse ends a pod whose agent has stopped answering. It returns when the pod ends.
func (p *Pod) takePulse(console fmt.Stringer) {
	if p.grant.HangTimeout == 0 {
		return
	}
	beats := time.NewTicker(p.grant.HangTimeout / beatsToHang)
	defer beats.Stop()
	answers := make(chan error, 1)
	for asking, missed := false, 0; ; {
		select {
		case <-p.life.Done():
			return
		case err := <-answers:
			if asking = false; err == nil {
				missed = 0
			}
		case <-beats.C:
			if p.mayStand.Load() {
				missed = 0
				continue
			}
			if missed++; missed > beatsToHang {
				p.end(fmt.Errorf("the guest hangs: it has not answered for %s (timeouts.hang); its console ends with %q", p.grant.HangTimeout, console))
				return
			}
			if !asking {
				asking = true
				go func() {
					_, err := agentapi.Ping.Call(p.life, p.agent.Dial, rpc.Empty{})
					answers <- err
				}()
			}
		}
	}
}
