package imageinput

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"exo/http/internal/jsonio"
)

const (
	fetchTime    = 20 * time.Second
	maxRedirects = 5
)

// reserved lists the non-public ranges that netip does not know, and the IPv6 ranges that embed an
// arbitrary IPv4 address.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"),
	netip.MustParsePrefix("fec0::/10"),
}

// A Fetcher downloads image URLs. It refuses private addresses, to prevent server-side request forgery.
type Fetcher struct {
	// Allowed may be reached even though they are not public.
	Allowed []netip.Prefix
	// Resolve and Dial default to the system's.
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// Read returns the validated image for an http or https URL, or for base64.
func (f Fetcher) Read(ctx context.Context, field, source string) (Image, error) {
	scheme, _, isURL := strings.Cut(source[:min(len(source), 16)], "://")
	if !isURL {
		return FromBase64(field, source)
	}
	if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" {
		return Image{}, jsonio.Invalid(field, "an image's URL must be http, https or data, not %q", scheme)
	}
	data, err := f.fetch(ctx, source)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The wrapper only repeats the URL.
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("it did not arrive within %s", fetchTime)
	}
	if err != nil {
		return Image{}, jsonio.Invalid(field, "the image cannot be fetched: %v", err)
	}
	return Check(field, data)
}

func (f Fetcher) fetch(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "exo")
	client := http.Client{
		// No proxy, which would bypass the address check.
		Transport: &http.Transport{DialContext: f.connect, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects {
				return fmt.Errorf("it is redirected over %d times", maxRedirects)
			}
			return nil
		},
	}
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its server answers with status %d", reply.StatusCode)
	}
	return io.ReadAll(io.LimitReader(reply.Body, MaxBytes+1))
}

// connect dials the exact address that it checked, which defeats DNS rebinding.
func (f Fetcher) connect(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if f.Resolve == nil {
		f.Resolve = net.DefaultResolver.LookupNetIP
	}
	if f.Dial == nil {
		f.Dial = (&net.Dialer{Timeout: fetchTime / 4}).DialContext
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := f.Resolve(ctx, "ip", host)
	if err != nil {
		return nil, fmt.Errorf("%.100q has no address", host)
	}
	err = fmt.Errorf("%.100q is not a public address; --allow-image-network admits others", host)
	for _, addr := range addrs {
		if addr = addr.Unmap().WithZone(""); f.admits(addr) {
			if conn, err = f.Dial(ctx, network, net.JoinHostPort(addr.String(), port)); err == nil {
				break
			}
		}
	}
	return conn, err
}

func (f Fetcher) admits(addr netip.Addr) bool {
	within := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return slices.ContainsFunc(f.Allowed, within) || (addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc(reserved, within))
}
