package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/input"
)

const (
	searchPause = 20 * time.Millisecond
	// maxTries bounds the nodes that a joiner shows a code to, since each gets one guess at it.
	maxTries = 3
)

// joinErrors are the messages for an inviter's error codes. %s is the inviter's name.
var joinErrors = map[cluster.ErrorCode]string{
	cluster.Invalid:   `the code is not the one that %s gave: check it, and try again`,
	cluster.NotFound:  fmt.Sprintf(`%%s has no open invitation: a code works once, for %.0f minutes; "exo invite" makes another`, core.InvitationLife.Minutes()),
	cluster.Busy:      `the invitation of %s has ended after too many wrong codes; "exo invite" makes another`,
	cluster.Forbidden: `%s has removed this node for good: stop this node and delete its node.key, and it can join as a new one`,
	cluster.NotStored: `%s cannot write its event log, so it could not store this node`,
}

// doubt ranks the errors that also come of a node that merely shares the code's prefix: it has no invitation,
// or is of another cluster. The search reports the least doubtful.
var doubt = map[cluster.ErrorCode]int{cluster.NotFound: 2, cluster.Conflict: 1}

// searchTiming paces a joiner's search for its inviter.
type searchTiming struct {
	limit time.Duration
	// retry is the wait before an address is tried again. After a rejection the search lasts only twice that,
	// which is enough to hear every node nearby.
	retry time.Duration
}

// A candidate is a possible address of the inviter. peer is the HOST:PORT that the user gave, if any.
type candidate struct {
	addr netip.AddrPort
	peer string
}

// A search is one attempt to find a code's inviter.
type search struct {
	*Mesh
	code  Code
	merge bool
	tried []cluster.NodeID
	// statusErr is a node's rejection of the code, and dialErr is why some address gave no answer.
	statusErr, dialErr error
	doubt              int
}

// Join finds the node that issued a code, among those nearby and at the given HOST:PORT addresses, and
// pairs with it. With merge, this node may bring its cluster's other members along. An error is a
// [*cluster.StatusError] or the context's.
func (m *Mesh) Join(ctx context.Context, code Code, peers []string, merge bool) (inviter Neighbour, _ error) {
	for _, peer := range peers {
		if _, _, err := splitPeer(peer); err != nil {
			return inviter, &cluster.StatusError{Code: cluster.Invalid, Reason: err.Error()}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()

	s, began := &search{Mesh: m, code: code, merge: merge}, time.Now()
	for next := map[candidate]time.Time{}; time.Since(began) < m.search.limit && (s.statusErr == nil || time.Since(began) < 2*m.search.retry); {
		for _, c := range s.candidates(ctx, peers) {
			if time.Now().Before(next[c]) || len(s.tried) >= maxTries || time.Since(began) >= m.search.limit {
				continue
			}
			if inviter, paired := s.try(ctx, c); paired {
				return inviter, nil
			}
			next[c] = time.Now().Add(m.search.retry)
		}
		if !m.pause(searchPause, ctx.Done()) || ctx.Err() != nil {
			return inviter, context.Canceled
		}
	}
	advice := "check its first digits, and that exo runs there; across networks, name that node with --peer HOST:PORT"
	if code.couldBeFrom(m.config.Identity.ID) {
		advice = `it looks like this node's own, so run "exo join" on the other computer`
	}
	return inviter, cmp.Or(s.statusErr, s.dialErr, error(&cluster.StatusError{Code: cluster.NotFound, Reason: "no node nearby gave that code: " + advice}))
}

func (s *search) candidates(ctx context.Context, peers []string) (all []candidate) {
	for _, peer := range peers {
		addrs, err := resolve(ctx, peer)
		s.fail(peer, err)
		for _, addr := range addrs {
			all = append(all, candidate{addr, peer})
		}
	}
	for _, n := range s.neighbours.current(time.Now()) {
		if s.code.couldBeFrom(n.Node) && !slices.Contains(s.tried, n.Node) {
			all = append(all, candidate{addr: n.Addr})
		}
	}
	return all
}

func (s *search) fail(addr string, err error) {
	if err != nil && !errors.Is(err, errSelf) {
		s.dialErr = &cluster.StatusError{Code: cluster.Unavailable, Reason: fmt.Sprintf("cannot join the node at %s: %v", addr, err)}
	}
}

func (s *search) try(ctx context.Context, c candidate) (inviter Neighbour, paired bool) {
	ctx, cancel := context.WithTimeout(ctx, pairingLimit)
	defer cancel()
	conn, err := s.dial(ctx, c.addr, quicConfig)
	if err != nil {
		s.fail(c.addr.String(), err)
		return inviter, false
	}
	defer func() { _ = conn.CloseWithError(codeDone, "") }()
	hs, err := s.exchangeHellos(conn, dialer, hasCode)
	if err == nil && !s.code.couldBeFrom(hs.theirs.node()) {
		err = errors.New("the code is not from that node: check its first digits")
	}
	if s.fail(c.addr.String(), err); err != nil || slices.Contains(s.tried, hs.theirs.node()) {
		return inviter, false
	}
	s.tried = append(s.tried, hs.theirs.node())

	err = s.pair(ctx, hs, c.peer)
	if statusErr, ok := errors.AsType[*cluster.StatusError](err); ok {
		if statusErr.Reason == "" {
			statusErr.Reason = fmt.Sprintf(cmp.Or(joinErrors[statusErr.Code], "%s cannot take this node now"), hs.theirs.name())
		}
		if s.statusErr == nil || doubt[statusErr.Code] <= s.doubt {
			s.statusErr, s.doubt = statusErr, doubt[statusErr.Code]
		}
	} else {
		s.fail(c.addr.String(), err)
	}
	return Neighbour{Node: hs.theirs.node(), Name: hs.theirs.name(), Release: hs.theirs.release(), Addr: c.addr}, err == nil
}

func (s *search) pair(ctx context.Context, hs handshake, peer string) error {
	if _, err := s.config.Gate.Ask(ctx, input.MayJoin{Inviter: hs.theirs.node(), Merge: s.merge}); err != nil {
		return err
	}
	p, err := hs.beginPairing(ctx)
	if err == nil {
		err = p.proveCode(s.code)
	}
	if err == nil {
		_, err = s.config.Gate.Ask(ctx, input.Joined{Inviter: hs.theirs.node(), Name: hs.theirs.name(), Addr: hs.conn.RemoteAddr().String(), Peer: peer})
	}
	return err
}
