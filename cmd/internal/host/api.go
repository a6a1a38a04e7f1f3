package host

import (
	"context"
	"errors"
	"log/slog"
	"net"
	nethttp "net/http"
	"strconv"
	"time"

	"exo/http"
	"exo/native/pdftext"
)

// httpDrain is how long replies that are complete get to reach their clients at shutdown.
const httpDrain = 2 * time.Second

func (h *Host) listen() (net.Listener, error) {
	if h.settings.NoAPI {
		return nil, nil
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

func (h *Host) serve(listener net.Listener, gate gate, requestLog *slog.Logger) {
	h.metrics.CountPeerProblems(func() int { return len(h.mesh.Problems()) })
	lifetime, end := context.WithCancel(context.Background())
	h.server = &nethttp.Server{
		Handler: http.New(http.Config{
			Lifetime: lifetime, Node: h.loop, Card: h.Card, PeerProblems: h.peerProblems, Metrics: h.metrics.Handler(h.View, h.mesh.Dropped),
			Pull: h.pull, Order: h.order, Catalog: h.catalog(), OnboardingFile: h.settings.Onboarding,
			TracesDir: h.settings.Traces, Tracing: h.settings.Trace, Log: requestLog, ReadPDF: pdftext.Read,
			Disaggregation: h.settings.Disaggregation, ImageNetworks: h.settings.ImageNetworks,
			Key: gate.key.API(), Trusted: gate.trusted, Hosts: gate.hosts, Origins: gate.origins,
		}),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(h.log.Handler(), slog.LevelWarn),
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

func (h *Host) peerProblems() (problems []http.PeerProblem) {
	for _, p := range h.mesh.Problems() {
		problems = append(problems, http.PeerProblem{Node: p.Node, Addr: p.Addr, Reason: p.Reason})
	}
	return problems
}
