package taps

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"fastiov/packages/internal/config"
)

const (
	// lull is how often Run looks whether the pods that were starting are done.
	lull = 250 * time.Millisecond
	// retry is the pause after a failure, such as that of a link which has yet to appear.
	retry = 2 * time.Second
)

// Run destroys strays and makes spare devices, while idle holds, until ctx ends.
func (p *Pool) Run(ctx context.Context, idle func() bool) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		switch worked, err := p.step(idle); {
		case worked:
			continue
		case errors.Is(err, errBusy):
			again = time.After(lull)
		case err != nil:
			again = time.After(retry)
		}
		select {
		case <-ctx.Done():
		case <-again:
		case <-p.wake:
		}
	}
}

func (p *Pool) rouse() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

var errBusy = errors.New("a pod is starting")

// step destroys the strays, and makes one device for each network that is short. A network that fails holds no other up.
func (p *Pool) step(idle func() bool) (worked bool, errs error) {
	p.mu.Lock()
	strays := p.strays
	p.strays = nil
	p.mu.Unlock()
	// These don't wait for idle time: one may hold an address that the next pod gets.
	for _, slot := range strays {
		if err := p.free(slot); err != nil {
			slog.Error("a stray device stays", "error", err)
			p.mu.Lock()
			p.strays, errs = append(p.strays, slot), err
			p.mu.Unlock()
		}
	}
	for _, network := range p.networks {
		p.mu.Lock()
		full := len(p.spare[network.Name]) >= network.Spare
		p.mu.Unlock()
		if full {
			continue
		}
		if !idle() {
			return false, errBusy
		}
		err := p.addSpare(network)
		errs, worked = errors.Join(errs, err), worked || err == nil
	}
	return worked, errs
}

func (p *Pool) addSpare(network config.SoftwareNetwork) error {
	if network.Kind == config.Tenant {
		if err := p.tenants.Check(); err != nil {
			return err
		}
	}
	tap, err := p.make(network)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare[network.Name] = append(p.spare[network.Name], tap)
	return nil
}
