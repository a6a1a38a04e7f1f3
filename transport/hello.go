package transport

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"exo/core/cluster"
)

// A hello is how a node introduces itself: to the LAN as an announcement, and to a peer at the
// start of a connection.
//
// It is encoded as these fields in order, big-endian. The layout is permanent, so that any two
// releases can name each other's version. A later one raises Layout and appends its fields.
type hello struct {
	Magic     [4]byte
	Layout    uint8
	Flags     uint8
	Protocol  uint16
	Namespace [8]byte // The start of its SHA-256.
	Node      [16]byte
	Process   uint64 // Random, to tell a restarted node from its predecessor.
	Serial    uint64 // Counts the sender's connections. Zero in an announcement.
	Port      uint16
	Release   [46]byte        // Padded with zeros.
	Name      [nameBytes]byte // Likewise. Layout 1 ends before it.
}

const (
	helloMagic    = "exo\x00"
	helloLayout   = 2
	nameBytes     = 64
	maxHelloBytes = 1024

	// inDefaultNamespace marks a namespace that only repeats the protocol version.
	inDefaultNamespace = 1 << 0
	// hasKey marks a node with a cluster key. On a connection, a proof follows its hello.
	hasKey = 1 << 1
	// bulkOnly marks a dialer that wants a connection for one bulk stream, and no link.
	bulkOnly = 1 << 2
	// isOpen marks a node that trusts its network.
	isOpen = 1 << 3
	// hasCode marks a dialer that wants to redeem an invitation, and no link yet.
	hasCode = 1 << 4
)

func newHello(node cluster.NodeID, process uint64, protocol uint16, namespace, release string, port uint16) hello {
	h := hello{Layout: helloLayout, Protocol: protocol, Process: process, Port: port}
	if namespace == "v"+strconv.Itoa(int(protocol)) {
		h.Flags |= inDefaultNamespace
	}
	sum := sha256.Sum256([]byte(namespace))
	id, _ := hex.DecodeString(string(node)) // It comes from idOf.
	copy(h.Magic[:], helloMagic)
	copy(h.Namespace[:], sum[:])
	copy(h.Node[:], id)
	copy(h.Release[:], release)
	return h
}

func (h hello) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, h) // Every field has a fixed size.
	return data
}

func decodeHello(data []byte) (hello, error) {
	var h hello
	if short := binary.Size(h) - nameBytes; len(data) >= short && data[len(helloMagic)] == 1 {
		data = slices.Concat(data[:short], make([]byte, nameBytes))
	}
	if _, err := binary.Decode(data, binary.BigEndian, &h); err != nil || string(h.Magic[:]) != helloMagic {
		return hello{}, errors.New("it is not an exo node")
	}
	return h, nil
}

func (h hello) node() cluster.NodeID { return cluster.NodeID(hex.EncodeToString(h.Node[:])) }

func (h hello) release() string { return printable(h.Release[:]) }

func (h hello) name() string { return cmp.Or(printable(h.Name[:]), h.node().Short()) }

// printable strips control characters, so that untrusted text cannot control a terminal or forge log lines.
func printable(padded []byte) string {
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, string(padded))
}

// isSelf reports whether peer is this very process.
func (h hello) isSelf(peer hello) bool { return h.Node == peer.Node && h.Process == peer.Process }

// sameCluster reports whether the two nodes are meant to be in one cluster. Default namespaces differ
// between protocol versions, although their users never asked to be kept apart.
func (h hello) sameCluster(peer hello) bool {
	return h.Namespace == peer.Namespace || h.Flags&peer.Flags&inDefaultNamespace != 0
}

// incompatibility says why this node could not link with peer even as a member, or is empty. It is
// symmetric.
func (h hello) incompatibility(peer hello) string {
	switch {
	case h.Protocol != peer.Protocol:
		return fmt.Sprintf("it runs exo %s with protocol %d, and this node exo %s with protocol %d: upgrade the older one",
			peer.release(), peer.Protocol, h.release(), h.Protocol)
	case h.Namespace != peer.Namespace:
		return "it is in another namespace: give both nodes the same --namespace"
	case h.Node == peer.Node:
		return "it has this node's identity: give each node its own EXO_HOME, or delete the copied key"
	}
	return ""
}
