package services

import "fastiov/packages/internal/config"

const (
	metricsFile = "/run/systemd/system/fastiov-metrics.service.d/50-node-toml.conf"
	// The uploader has a user of its own, who can't read the files in Folder.
	uploadFile        = "/run/systemd/journal-upload.conf.d/50-node-toml.conf"
	uploadAuthorities = "/run/systemd/journal-upload.conf.d/50-node-toml.pem"
)

func metricsFiles(h config.Host) files {
	f := switchOn(metricsFile, "metrics.listen", h.Metrics.Listen)
	if f != nil && h.Metrics.Pods {
		f[metricsFile] += "# metrics.pods is on\n"
	}
	return f
}

func journalFiles(h config.Host) files {
	if h.Journal.UploadURL == "" {
		return nil
	}
	f, trusted := files{}, "/etc/ssl/certs/ca-certificates.crt"
	if h.TLS.CACertificates != "" {
		f[uploadAuthorities], trusted = h.TLS.CACertificates, uploadAuthorities
	}
	f[uploadFile] = "[Upload]\nURL=" + h.Journal.UploadURL + "\nServerKeyFile=-\nServerCertificateFile=-\nTrustedCertificateFile=" + trusted + "\n"
	return f
}
