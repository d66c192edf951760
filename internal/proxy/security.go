package proxy

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Security says who may call the proxy.
type Security struct {
	Token                           string
	CertFile, KeyFile, ClientCAFile string
	Insecure                        bool
}

// permits refuses an address that strangers could reach, unless calls are both encrypted and authenticated.
func (s Security) permits(address *net.TCPAddr) error {
	if address.IP.IsLoopback() || s.Insecure || s.CertFile != "" && (s.Token != "" || s.ClientCAFile != "") {
		return nil
	}
	return fmt.Errorf("%s is not a loopback address, so --config must give TLS (tls.cert_file and tls.key_file) and "+
		"either a token or tls.client_ca_file; or pass --insecure to let anyone who can reach it use Kafka", address)
}

func (s Security) serverOptions() ([]grpc.ServerOption, error) {
	var options []grpc.ServerOption
	if s.CertFile != "" || s.KeyFile != "" || s.ClientCAFile != "" {
		config, err := s.tlsConfig()
		if err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	if strings.ContainsFunc(s.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("token must be printable ASCII with no line break, as gRPC metadata carries nothing else")
	}
	if s.Token != "" {
		options = append(options, grpc.UnaryInterceptor(requireToken(s.Token)))
	}
	return options, nil
}

func (s Security) tlsConfig() (*tls.Config, error) {
	if s.CertFile == "" || s.KeyFile == "" {
		return nil, errors.New("both cert_file and key_file are needed")
	}
	certificate, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot load %s and %s: %w", s.CertFile, s.KeyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if s.ClientCAFile == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(s.ClientCAFile)
	if err != nil {
		return nil, err
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s holds no PEM certificate", s.ClientCAFile)
	}
	return config, nil
}

func requireToken(token string) grpc.UnaryServerInterceptor {
	wanted := sha256.Sum256([]byte(token)) // Comparing digests hides the token's length too.
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
			scheme, given, _ := strings.Cut(value, " ")
			digest := sha256.Sum256([]byte(given))
			if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], wanted[:]) == 1 {
				return handle(ctx, request)
			}
		}
		return nil, status.Error(codes.Unauthenticated,
			"the token is missing or wrong: send the metadata `authorization: Bearer TOKEN`")
	}
}
