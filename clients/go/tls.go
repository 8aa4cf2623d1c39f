package threadd

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
)

// tlsFor returns the environment's TLS settings for a host, or nil for a plain connection.
func tlsFor(host string) (*tls.Config, error) {
	switch choice := strings.ToLower(strings.TrimSpace(os.Getenv("THREADD_TLS"))); choice {
	case "on":
	case "off":
		return nil, nil
	case "":
		loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
		if loopback && os.Getenv("THREADD_TLS_CA") == "" {
			return nil, nil
		}
	default:
		return nil, invalid("THREADD_TLS cannot be %q: give on or off", choice)
	}
	authority, badAuthority := pem("THREADD_TLS_CA", "CERTIFICATE")
	certificate, badCertificate := pem("THREADD_TLS_CERT", "CERTIFICATE")
	key, badKey := pem("THREADD_TLS_KEY", "PRIVATE KEY")
	if err := errors.Join(badAuthority, badCertificate, badKey); err != nil {
		return nil, err
	}
	if (certificate == nil) != (key == nil) {
		return nil, invalid("THREADD_TLS_CERT and THREADD_TLS_KEY go together; set both or neither")
	}
	config := new(tls.Config)
	if authority != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, invalid("the certificate in THREADD_TLS_CA is damaged")
		}
	}
	if certificate != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, invalid("cannot use THREADD_TLS_CERT with THREADD_TLS_KEY: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func pem(variable, label string) ([]byte, error) {
	path := os.Getenv(variable)
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(expanded(path))
	if err != nil {
		return nil, invalid("cannot read %s: %v", variable, err)
	}
	if !bytes.Contains(data, []byte(label+"-----")) {
		return nil, invalid("%s, %s, holds no %s in PEM form", variable, path, strings.ToLower(label))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}
