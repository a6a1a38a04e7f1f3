package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// groupAddr is administratively scoped (RFC 2365), and ends in "ex".
var groupAddr = netip.AddrFrom4([4]byte{239, 255, 101, 120})

// A group is this node's membership of the multicast group, on every interface that it may use.
type group struct {
	bind     netip.Addr
	addr     *net.UDPAddr
	log      *slog.Logger
	receiver *ipv4.PacketConn

	mu      sync.Mutex
	senders map[int]*sender // By interface index.
}

// A sender sends on one interface, from that interface's address.
type sender struct {
	ifaceAddr
	conn    *ipv4.PacketConn
	failing bool
}

func openGroup(bind netip.Addr, port int, log *slog.Logger) (*group, error) {
	if bind.Is6() && !bind.IsUnspecified() {
		return nil, fmt.Errorf("it needs IPv4, and the node is bound to %s", bind)
	}
	if port < 1 || port > 0xffff {
		return nil, fmt.Errorf("%d is not a port", port)
	}
	conn, err := bindGroup(port)
	if err != nil {
		return nil, fmt.Errorf("opening UDP port %d: %w", port, err)
	}
	receiver := ipv4.NewPacketConn(conn)
	if err := receiver.SetControlMessage(ipv4.FlagInterface, true); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	addr := net.UDPAddrFromAddrPort(netip.AddrPortFrom(groupAddr, uint16(port)))
	return &group{bind: bind, addr: addr, log: log, receiver: receiver, senders: map[int]*sender{}}, nil
}

// bindGroup opens a socket that other processes may share, bound to the group's address.
// Package net would bind the wildcard instead, opening the port to unicast from anywhere.
func bindGroup(port int) (net.PacketConn, error) {
	syscall.ForkLock.RLock() // No child may inherit the descriptor before it is marked.
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "discovery")
	defer func() { _ = file.Close() }() // The connection has its own copy.
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: groupAddr.As4()}),
	); err != nil {
		return nil, err
	}
	return net.FilePacketConn(file)
}

// refresh tracks the interfaces that have appeared, disappeared or changed their address.
func (g *group) refresh() {
	all, err := ifaceAddrs()
	if err != nil {
		g.log.Debug("cannot list the network interfaces", "error", err)
		return
	}
	wanted := chooseInterfaces(all, g.bind)
	g.mu.Lock()
	defer g.mu.Unlock()
	for index, o := range g.senders {
		if wanted[index].ip != o.ip {
			_ = g.receiver.LeaveGroup(&o.Interface, g.addr) // Fails if the interface is gone.
			_ = o.conn.Close()
			delete(g.senders, index)
		}
	}
	for index, a := range wanted {
		if g.senders[index] == nil {
			if err := g.join(a); err != nil {
				g.log.Debug("discovery cannot use an interface", "interface", a.Name, "error", err)
			}
		}
	}
}

func (g *group) join(a ifaceAddr) error {
	socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(a.ip, 0)))
	if err != nil {
		return err
	}
	conn := ipv4.NewPacketConn(socket)
	if err := errors.Join(conn.SetMulticastInterface(&a.Interface), conn.SetMulticastTTL(1), conn.SetMulticastLoopback(true)); err != nil {
		return errors.Join(err, conn.Close())
	}
	// Keep the sender even if joining fails: a peer that receives our announcement dials us.
	g.senders[a.Index] = &sender{ifaceAddr: a, conn: conn}
	return g.receiver.JoinGroup(&a.Interface, g.addr)
}

func (g *group) send(data []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, o := range g.senders {
		_, err := o.conn.WriteTo(data, nil, g.addr)
		if err != nil && !o.failing {
			g.log.Info("cannot announce this node on an interface", "interface", o.Name, "error", err)
		}
		o.failing = err != nil
	}
}

// listen passes on what arrives on the chosen interfaces, until the group is closed.
func (g *group) listen(onAnnouncement func(data []byte, from netip.Addr)) {
	buffer := make([]byte, maxHelloBytes)
	for {
		n, via, from, err := g.receiver.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Linux also delivers from interfaces on which only another process has joined.
		if err == nil && via != nil && g.uses(via.IfIndex) {
			onAnnouncement(buffer[:n], addrPort(from).Addr())
		}
	}
}

func (g *group) uses(index int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.senders[index] != nil
}

func (g *group) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.receiver.Close()
	for _, o := range g.senders {
		_ = o.conn.Close()
	}
}
