package services

import (
	"fmt"

	"fastiov/packages/internal/config"
)

const updateFile = "/run/systemd/system/fastiov-update.timer.d/50-node-toml.conf"

func updateFiles(h config.Host) files {
	if !h.Update.Automatic {
		return nil
	}
	s := h.Update.Schedule()
	text := fmt.Sprintf("[Timer]\nOnUnitInactiveSec=%.0f\nRandomizedDelaySec=%.0f\n", s.Interval.Seconds(), s.RandomDelay.Seconds())
	if h.Update.RebootWindow != "" {
		text += "OnCalendar=" + s.RebootWindow.Opening() + " UTC\n"
	}
	return files{updateFile: text}
}
