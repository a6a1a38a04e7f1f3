package node

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	nethttp "net/http"
	"net/netip"
	"os"
	"strconv"
	"time"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/core/cluster"
	"exo/http"
	"exo/http/overview"
	"exo/http/pdftext"
)

// httpDrain is how long finished replies may take to reach their clients at shutdown.
const httpDrain = 2 * time.Second

func (n *Node) listen() (net.Listener, error) {
	if n.settings.NoAPI {
		return nil, nil
	}
	if n.settings.TLSCert != "" {
		var err error
		if n.certificate, err = trust.LoadCertificate(n.settings.TLSCert, n.settings.TLSKey, n.log); err != nil {
			return nil, err
		}
	}
	address := ""
	if n.settings.Bind.IsValid() {
		address = n.settings.Bind.String()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(int(n.settings.APIPort))))
	if err != nil {
		return nil, listenError("the API", "--api-port", err)
	}
	n.onClose(func() { _ = listener.Close() }) // This matters only if the server never started.
	n.APIAddr = listener.Addr().(*net.TCPAddr).AddrPort()
	return listener, nil
}

func (n *Node) serve(listener net.Listener, guard http.Guard, requestLog *slog.Logger) {
	n.call(func() {}) // Wait for the core's first step, which fills the keyring.
	n.metrics.CountPeerProblems(func() int { return len(n.mesh.Problems()) })
	lifetime, end := context.WithCancel(context.Background())
	server := &nethttp.Server{
		Handler: http.New(http.Config{
			Management: http.Management{
				Node: n.loop, Card: n.Card, NodeCommand: n.nodeCommand, Catalog: n.catalog(), PeerProblems: n.peerProblems, Mesh: n, PublicURL: n.PublicURL,
				SkippedCards: n.cardProblems, OnboardingFile: n.settings.Onboarding, Tracing: n.settings.Trace, Disaggregation: n.settings.Disaggregation,
				Settings: settings.NewEditor(n.settings), Restart: n.restart,
			},
			Lifetime: lifetime, Pull: n.pull, Metrics: n.metrics.Handler(n.View, n.mesh.Dropped), RecordUsage: n.metrics.Used,
			ReadPDF: pdftext.Reader{CacheDir: n.settings.Cache}.Read, TracesDir: n.settings.Traces, ImageNetworks: n.settings.ImageNetworks,
			Log: requestLog, Guard: guard,
		}),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
	if n.certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: n.certificate.Get, NextProtos: []string{"h2", "http/1.1"}})
	}
	n.tasks.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, nethttp.ErrServerClosed) {
			n.log.Error("the API has stopped", "error", err)
		}
	})
	n.onClose(func() {
		end()
		ctx, cancel := context.WithTimeout(context.Background(), httpDrain)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
}

// LocalURL is where this computer finds the API.
func (n *Node) LocalURL() string {
	if addr := n.APIAddr.Addr(); !addr.IsUnspecified() {
		return n.urlAt(addr.Unmap().String())
	}
	return n.urlAt("localhost")
}

// PublicURL is where other computers most likely find the API. It is empty if they cannot.
func (n *Node) PublicURL() string {
	switch addr := n.APIAddr.Addr(); {
	case addr.IsLoopback():
		return ""
	case n.certificate != nil && n.certificate.Name() != "":
		return n.urlAt(n.certificate.Name())
	case !addr.IsUnspecified():
		return n.LocalURL()
	}
	// Prefer Wi-Fi and Ethernet, since a phone cannot reach this computer's tunnels.
	interfaces := n.View().Nodes[0].Status.Profile.Interfaces
	for _, kind := range []cluster.InterfaceKind{cluster.WiFi, cluster.Ethernet, ""} {
		for _, i := range interfaces {
			if ip, err := netip.ParseAddr(i.IP); err == nil && ip.Is4() && ip.IsGlobalUnicast() && (i.Kind == kind || kind == "") {
				return n.urlAt(i.IP)
			}
		}
	}
	return ""
}

// announcedURL is what other nodes tell their clients. They fill in a missing host.
func (n *Node) announcedURL() string {
	switch addr := n.APIAddr.Addr(); {
	case !addr.IsValid():
		return ""
	case n.certificate != nil && n.certificate.Name() != "" && !addr.IsLoopback():
		return n.urlAt(n.certificate.Name())
	case addr.IsUnspecified():
		return n.urlAt("")
	}
	return n.LocalURL()
}

func (n *Node) urlAt(host string) string {
	scheme := "http://"
	if n.certificate != nil {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(int(n.APIAddr.Port())))
}

func (n *Node) peerProblems() (problems []overview.PeerProblem) {
	for _, p := range n.mesh.Problems() {
		problems = append(problems, overview.PeerProblem{Node: p.Node, Addr: p.Addr, Reason: p.Reason, Incompatible: p.Protocol != 0})
	}
	return problems
}

// newGuard builds the API's access rules. The mesh trusts the same addresses. The key may be nil.
func newGuard(s settings.Settings, key *trust.Key) (http.Guard, error) {
	networks := &trust.Networks{Extra: s.AllowNetworks}
	hostname, _ := os.Hostname() // On an error, requests to this host name need a key.
	guard := http.Guard{
		Keys: &http.Keyring{}, ClusterKey: key.API(), Local: networks.Own, Hostname: hostname, Hosts: s.AllowHosts, Origins: s.AllowOrigins,
	}
	if s.Open && key != nil {
		return guard, errors.New(`--open and a cluster key exclude each other: drop the flag, or run "exo key remove"`)
	} else if s.Open {
		guard.Open = networks.Contains
	}
	return guard, nil
}
