package transport

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
)

func (n *testNode) invite() Code { return n.expect(NewCode(n.id())) }

func (n *testNode) expect(code Code) Code {
	n.gate.mu.Lock()
	defer n.gate.mu.Unlock()
	n.gate.code = code
	return code
}

// asked locks, as every use of the gate must: the race detector sees no order in UDP packets.
func (n *testNode) asked() []input.AccessOp {
	n.gate.mu.Lock()
	defer n.gate.mu.Unlock()
	return slices.Clone(n.gate.asked)
}

// count returns how many operations of type T a node's gate has received.
func count[T input.AccessOp](n *testNode) (times int) {
	for _, op := range n.asked() {
		if _, ok := op.(T); ok {
			times++
		}
	}
	return times
}

// samePrefix returns an identity whose codes begin as those of a node do.
func samePrefix(n *testNode) func(*Config) {
	for {
		if public, private, _ := ed25519.GenerateKey(nil); prefixOf(idOf(public)) == prefixOf(n.id()) {
			return func(c *Config) { c.Identity = Identity{idOf(public), private} }
		}
	}
}

func wantStatusError(t *testing.T, err error, code cluster.ErrorCode, reason string) {
	t.Helper()
	if statusErr, ok := errors.AsType[*cluster.StatusError](err); !ok || statusErr.Code != code || !strings.Contains(statusErr.Reason, reason) {
		t.Fatalf("got %v, want %s with %q", err, code, reason)
	}
}

func TestACodeReadsAsPeopleTypeIt(t *testing.T) {
	for _, text := range []string{"012-345-678", "012345678", " 012 345 678\r\n", "012\u2013345\u2013678.", `"01 23 45 67 8"`} {
		if code, err := ParseCode(text); err != nil || code.String() != "012-345-678" {
			t.Errorf("%q gives %q, %v", text, string(code), err)
		}
	}
	for _, text := range []string{"", "012-345-67", "012-345-6789", "O12-345-678"} {
		_, err := ParseCode(text)
		wantStatusError(t, err, cluster.Invalid, "nine digits")
	}
}

func TestAJoinerFindsItsInviterAmongThoseNearby(t *testing.T) {
	inviter, joiner := start(t, nonLocal), start(t, nonLocal)
	idle := start(t, nonLocal, samePrefix(inviter), func(c *Config) { c.Name = "asked first" })
	code := inviter.invite()
	joiner.onAnnouncement(idle.self.encode(), loopback)
	joiner.onAnnouncement(inviter.self.encode(), loopback)

	found, err := joiner.Join(t.Context(), code, nil, false)
	if err != nil || found.Node != inviter.id() || found.Name != "studio" || count[input.Guess](idle) != 1 {
		t.Fatalf("found %+v, %v", found, err)
	}
	joiner.Dial(effect.Dial{Peer: found.Node, Addr: found.Addr.String()})
	awaitLink(inviter, joiner)
	if nearby := joiner.Nearby(); slices.ContainsFunc(nearby, func(n Neighbour) bool { return n.Node == inviter.id() }) {
		t.Errorf("a member is nearby: %+v", nearby)
	}
}

func TestAWrongCodeCostsOneGuessAndAdmitsNobody(t *testing.T) {
	t.Parallel()
	inviter, joiner := start(t, nonLocal), start(t, nonLocal)
	joiner.search.retry = 100 * time.Millisecond
	peers := []string{inviter.Addr().String()}
	_, err := joiner.Join(t.Context(), NewCode(inviter.id()), peers, false)
	wantStatusError(t, err, cluster.NotFound, "studio has no open invitation")

	code := inviter.invite()
	_, err = joiner.Join(t.Context(), code[:8]+Code('0'+(code[8]-'0'+1)%10), peers, false)
	wantStatusError(t, err, cluster.Invalid, "not the one that studio gave")
	if count[input.Guess](inviter) != 2 || count[input.Redeem](inviter)+count[input.Joined](joiner) > 0 {
		t.Fatalf("the inviter was asked %+v, and the joiner %+v", inviter.asked(), joiner.asked())
	}

	if _, err = joiner.Join(t.Context(), code, peers, false); err != nil || !slices.Contains(joiner.asked(), input.AccessOp(input.Joined{Inviter: inviter.id(), Name: "studio", Addr: peers[0], Peer: peers[0]})) {
		t.Fatalf("the right code gives %v after %+v", err, joiner.asked())
	}
}

func TestABystanderWithTheSamePrefixDoesNotHideTheInvitersAnswer(t *testing.T) {
	t.Parallel()
	inviter, joiner := start(t, nonLocal), start(t, nonLocal)
	bystander := start(t, nonLocal, samePrefix(inviter))
	joiner.search.retry = 100 * time.Millisecond
	joiner.gate.mu.Lock()
	joiner.gate.wouldMerge = bystander.id()
	joiner.gate.mu.Unlock()
	inviter.expect(Code(prefixOf(inviter.id()) + "other"))

	a, b := inviter.Addr().String(), bystander.Addr().String()
	for _, peers := range [][]string{{a, b}, {b, a}} {
		_, err := joiner.Join(t.Context(), NewCode(inviter.id()), peers, false)
		wantStatusError(t, err, cluster.Invalid, "not the one that studio gave")
	}
}

func TestANodeThatIsGivenItsOwnCodeSaysSo(t *testing.T) {
	t.Parallel()
	n := start(t, nonLocal)
	n.search.limit = 50 * time.Millisecond
	_, err := n.Join(t.Context(), n.invite(), nil, false)
	wantStatusError(t, err, cluster.NotFound, "on the other computer")
}

func TestImpostorsGetFewGuessesFromAJoiner(t *testing.T) {
	t.Parallel()
	inviter, joiner := start(t, nonLocal), start(t, nonLocal)
	joiner.search.retry = 100 * time.Millisecond
	var impostors []*testNode
	for range maxTries + 2 {
		impostor := start(t, nonLocal, samePrefix(inviter))
		impostor.expect(Code(prefixOf(inviter.id()) + "wrong"))
		impostors = append(impostors, impostor)
		joiner.onAnnouncement(impostor.self.encode(), loopback)
	}
	_, err := joiner.Join(t.Context(), inviter.invite(), nil, false)
	guesses := 0
	for _, impostor := range impostors {
		guesses += count[input.Guess](impostor)
	}
	if err == nil || guesses > maxTries || count[input.Joined](joiner) > 0 {
		t.Fatalf("got %v after %d guesses", err, guesses)
	}
}

// beginPairing connects to a node as a joiner does.
func (n *testNode) beginPairing(with *testNode) pairing {
	conn, err := n.dial(n.t.Context(), with.Addr(), quicConfig)
	if err != nil {
		n.t.Fatal(err)
	}
	hs, err := n.exchangeHellos(conn, dialer, hasCode)
	if err != nil {
		n.t.Fatal(err)
	}
	p, err := hs.beginPairing(n.t.Context())
	if err != nil {
		n.t.Fatal(err)
	}
	return p
}

// A man in the middle forwards every message, and then fakes success.
func TestAPairingCannotBeRelayed(t *testing.T) {
	inviter, middle, joiner := start(t, nonLocal), start(t, nonLocal), start(t, nonLocal)
	code, onward := inviter.invite(), middle.beginPairing(inviter)
	socket, err := openSocket(loopback, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	listener, err := quic.Listen(socket, middle.tls, quicConfig)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	relayed := make(chan error, 1)
	go func() { relayed <- relay(t.Context(), middle, listener, onward) }()

	err = joiner.beginPairing(&testNode{Mesh: &Mesh{socket: socket}}).proveCode(code)
	wantStatusError(t, err, cluster.Invalid, "")
	wantStatusError(t, <-relayed, cluster.Invalid, "")
	if count[input.Guess](inviter) != 1 || count[input.Redeem](inviter) > 0 {
		t.Fatalf("the inviter was asked %+v", inviter.asked())
	}
}

// relay returns the inviter's answer to the joiner's proof.
func relay(ctx context.Context, middle *testNode, listener *quic.Listener, onward pairing) (answer error) {
	conn, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	hs, err := middle.exchangeHellos(conn, acceptor, 0)
	if err != nil {
		return err
	}
	p, err := hs.beginPairing(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(p.reply(onward.ask), p.reply(func(proof []byte) ([]byte, error) {
		_, answer = onward.ask(proof)
		return proof, nil
	}))
	return cmp.Or(err, answer)
}

func TestAnInviterSurvivesMalformedPAKEMessages(t *testing.T) {
	inviter, stranger := start(t, nonLocal), start(t, nonLocal)
	code := inviter.invite()
	for _, half := range []string{"", "null", "{}", `{"Role": 1}`, `{"Xᵤ": 0, "Xᵥ": 0}`, `{"Xᵤ": -1, "Xᵥ": 1e400}`} {
		p := stranger.beginPairing(inviter)
		if err := writeFrame(p.stream, []byte(half)); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "each to count as a guess", func() bool { return count[input.Guess](inviter) == 6 })
	if err := stranger.beginPairing(inviter).proveCode(code); err != nil || count[input.Redeem](inviter) != 1 {
		t.Fatalf("got %v", err)
	}
}
