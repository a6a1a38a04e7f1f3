package imageinput

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/png"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

const public = "203.0.113.7"

// web returns a fetcher whose every connection leads to a server of the test's, and what it dialled.
func web(t *testing.T, names map[string]string) (Fetcher, *[]string) {
	var dot bytes.Buffer
	if err := png.Encode(&dot, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/dot":
			_, _ = w.Write(dot.Bytes())
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case "/round":
			http.Redirect(w, r, "/round", http.StatusFound)
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case "/page":
			_, _ = w.Write([]byte("<html>"))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	dialled := new([]string)
	return Fetcher{
		Resolve: func(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
			if addr, err := netip.ParseAddr(host); err == nil {
				return []netip.Addr{addr}, nil
			}
			for text := range strings.FieldsSeq(names[host]) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			if addrs == nil {
				return nil, errors.New("no such host")
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, network, address string) (net.Conn, error) {
			*dialled = append(*dialled, address)
			return net.Dial(network, server.Listener.Addr().String())
		},
	}, dialled
}

func TestOnlyPublicAddressesAreDialled(t *testing.T) {
	for inner := range strings.FieldsSeq(`127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.7.7 100.64.0.1 0.0.0.0 224.0.0.1
		::1 :: fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::`) {
		fetcher, dialled := web(t, map[string]string{"inner.test": inner, "outer.test": public, "both.test": inner + " " + public})
		for _, url := range []string{"http://" + net.JoinHostPort(inner, "80") + "/dot", "http://inner.test/dot", "http://outer.test/to?http://inner.test/dot"} {
			if _, err := fetcher.Read(t.Context(), "field", url); err == nil || !strings.Contains(err.Error(), "not a public address") {
				t.Errorf("%s, being %s: got %v", url, inner, err)
			}
		}
		if _, err := fetcher.Read(t.Context(), "field", "HTTP://both.test/dot"); err != nil {
			t.Error(err)
		}
		if !slices.Equal(*dialled, []string{public + ":80", public + ":80"}) {
			t.Errorf("beside %s, it dialled %v", inner, *dialled)
		}
	}
}

func TestAnOperatorMayAllowANetwork(t *testing.T) {
	fetcher, _ := web(t, map[string]string{"nas.test": "192.168.1.5"})
	fetcher.Allowed = []netip.Prefix{netip.MustParsePrefix("192.168.1.0/24")}
	if img, err := fetcher.Read(t.Context(), "field", "http://nas.test/dot"); err != nil || img.Format != "png" {
		t.Errorf("got %+v, %v", img, err)
	}
}

func TestAFetchThatFailsSaysWhy(t *testing.T) {
	fetcher, _ := web(t, map[string]string{"a.test": public})
	for url, want := range map[string]string{
		"http://a.test/endless": "larger than the limit", "http://a.test/round": "redirected over 5", "http://a.test/gone": "status 404",
		"http://a.test/page": "not a PNG", "http://b.test/dot": "has no address", "file:///etc/hostname": "must be http",
	} {
		if _, err := fetcher.Read(t.Context(), "field", url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", url, err, want)
		}
	}
}

func TestAServerThatNeverAnswersIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		fetcher := Fetcher{
			Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr(public)}, nil
			},
			Dial: func(context.Context, string, string) (net.Conn, error) { return near, nil },
		}
		if _, err := fetcher.Read(t.Context(), "field", "http://a.test/"); err == nil || !strings.Contains(err.Error(), "within 20s") {
			t.Errorf("got %v", err)
		}
	})
}
