package threadd

import (
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

var channelOptions = []grpc.DialOption{
	// Leave message sizes to the daemon's limit, so that raising it needs no change here.
	grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	// Short waits find a restarted daemon at once, and leave time to fail over from a dead host.
	grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{
			BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestPause,
		},
		MinConnectTimeout: 5 * time.Second,
	}),
	grpc.WithNoProxy(),
}

// An endpoint is the channel to one daemon.
type endpoint struct {
	address string
	secure  bool
	channel *grpc.ClientConn
}

// addresses returns the given addresses, or those in THREADD_ADDR, or the local daemon's.
func addresses(given string) ([]string, error) {
	list := cmp.Or(given, os.Getenv("THREADD_ADDR"))
	if list == "" {
		socket, err := homeSocket()
		return []string{"unix:" + socket}, err
	}
	var found []string
	for piece := range strings.SplitSeq(list, ",") {
		switch address := strings.TrimSpace(piece); {
		case address == "":
		case found == nil || startsAddress.MatchString(address):
			found = append(found, address)
		default: // a socket's path may hold a comma
			found[len(found)-1] += "," + piece
		}
	}
	if found == nil {
		return nil, malformed(list)
	}
	return found, nil
}

var startsAddress = regexp.MustCompile(`^(unix:|[^/]*:[0-9]+$)`)

func malformed(address string) error {
	return invalid("the address %q is neither unix:PATH nor HOST:PORT", address)
}

func dial(address string, config *tls.Config) (to endpoint, err error) {
	to.address = address
	if path, found := strings.CutPrefix(address, "unix:"); found {
		to.channel, err = dialSocket(strings.TrimPrefix(path, "//"))
		return to, err
	}
	host, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
		return to, malformed(address)
	}
	if config == nil {
		if config, err = tlsFor(host); err != nil {
			return to, err
		}
	}
	security := insecure.NewCredentials()
	if to.secure = config != nil; to.secure {
		security = credentials.NewTLS(config)
	}
	// A dead host closes no connection. Keepalives detect it in time to renew a lease elsewhere.
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}
	to.channel, err = newChannel(address, grpc.WithTransportCredentials(security), grpc.WithKeepaliveParams(pings))
	return to, err
}

func dialSocket(path string) (*grpc.ClientConn, error) {
	// Use the path as written or, if its directory is missing, percent-decoded as gRPC would.
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		if decoded, err := url.PathUnescape(path); err == nil {
			if _, err := os.Stat(filepath.Dir(decoded)); err == nil {
				path = decoded
			}
		}
	}
	path, err := absolute(path)
	if err == nil {
		path, err = shortened(path)
	}
	if err != nil {
		return nil, err
	}
	return newChannel("localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}))
}

func newChannel(target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	// The passthrough resolver looks the name up again for each connection.
	channel, err := grpc.NewClient("passthrough:///"+url.PathEscape(target),
		append(options, channelOptions...)...)
	if err != nil {
		return nil, malformed(target)
	}
	return channel, nil
}
