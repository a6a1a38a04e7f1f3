package host

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	nethttp "net/http"
	"net/netip"
	"strconv"
	"time"

	"exo/cmd/internal/trust"
	"exo/core/wire"
	"exo/http"
	"exo/http/pdftext"
)

// httpDrain is how long replies that are complete get to reach their clients at shutdown.
const httpDrain = 2 * time.Second

func (h *Host) listen() (net.Listener, error) {
	if h.settings.NoAPI {
		return nil, nil
	}
	if h.settings.TLSCert != "" {
		var err error
		if h.certificate, err = trust.LoadCertificate(h.settings.TLSCert, h.settings.TLSKey, h.log); err != nil {
			return nil, err
		}
	}
	address := ""
	if h.settings.Bind.IsValid() {
		address = h.settings.Bind.String()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(int(h.settings.APIPort))))
	if err != nil {
		return nil, listenError("the API", "--api-port", err)
	}
	h.onClose(func() { _ = listener.Close() }) // The server has closed it already, if it got that far.
	h.APIAddr = listener.Addr().(*net.TCPAddr).AddrPort()
	return listener, nil
}

func (h *Host) serve(listener net.Listener, gate http.Guard, requestLog *slog.Logger) {
	h.call(func() {}) // The core's first step fills the keyring.
	h.metrics.CountPeerProblems(func() int { return len(h.mesh.Problems()) })
	lifetime, end := context.WithCancel(context.Background())
	h.server = &nethttp.Server{
		Handler: http.New(http.Config{
			Lifetime: lifetime, Node: h.loop, Card: h.Card, PeerProblems: h.peerProblems, Metrics: h.metrics.Handler(h.View, h.mesh.Dropped),
			Pull: h.pull, Order: h.order, Catalog: h.catalog(), OnboardingFile: h.settings.Onboarding,
			TracesDir: h.settings.Traces, Tracing: h.settings.Trace, Log: requestLog,
			ReadPDF:        pdftext.Reader{CacheDir: h.settings.Cache}.Read,
			Disaggregation: h.settings.Disaggregation, ImageNetworks: h.settings.ImageNetworks,
			Guard: gate, Mesh: h, PublicURL: h.PublicURL, Used: h.metrics.Used,
		}),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(h.log.Handler(), slog.LevelWarn),
	}
	if h.certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: h.certificate.Get, NextProtos: []string{"h2", "http/1.1"}})
	}
	h.tasks.Go(func() {
		if err := h.server.Serve(listener); !errors.Is(err, nethttp.ErrServerClosed) {
			h.log.Error("the API has stopped", "error", err)
		}
	})
	h.onClose(func() {
		end()
		ctx, cancel := context.WithTimeout(context.Background(), httpDrain)
		defer cancel()
		if h.server.Shutdown(ctx) != nil {
			_ = h.server.Close()
		}
	})
}

// LocalURL is where this computer finds the API.
func (h *Host) LocalURL() string {
	if addr := h.APIAddr.Addr(); !addr.IsUnspecified() {
		return h.urlAt(addr.Unmap().String())
	}
	return h.urlAt("localhost")
}

// PublicURL is where other computers most likely find the API. It is empty if they cannot.
func (h *Host) PublicURL() string {
	switch addr := h.APIAddr.Addr(); {
	case addr.IsLoopback():
		return ""
	case h.certificate != nil && h.certificate.Name() != "":
		return h.urlAt(h.certificate.Name())
	case !addr.IsUnspecified():
		return h.LocalURL()
	}
	// A phone is on Wi-Fi, which leads to this computer's Wi-Fi or Ethernet, and not to its tunnels.
	interfaces := h.View().Nodes[0].Reading.Profile.Interfaces
	for _, kind := range []wire.InterfaceKind{wire.WiFi, wire.Ethernet, ""} {
		for _, i := range interfaces {
			if ip, err := netip.ParseAddr(i.IP); err == nil && ip.Is4() && ip.IsGlobalUnicast() && (i.Kind == kind || kind == "") {
				return h.urlAt(i.IP)
			}
		}
	}
	return ""
}

func (h *Host) urlAt(host string) string {
	scheme := "http://"
	if h.certificate != nil {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(int(h.APIAddr.Port())))
}

func (h *Host) peerProblems() (problems []http.PeerProblem) {
	for _, p := range h.mesh.Problems() {
		problems = append(problems, http.PeerProblem{Node: p.Node, Addr: p.Addr, Reason: p.Reason})
	}
	return problems
}
