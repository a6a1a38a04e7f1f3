package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// runTool returns what a program prints, which is nothing if it is not installed.
func runTool(ctx context.Context, command ...string) string {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.WaitDelay = 500 * time.Millisecond
	output, _ := cmd.Output()
	return strings.TrimSpace(string(output))
}

// hubProbe is a download, since a mirror may refuse searches.
const hubProbe = "/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/config.json"

func (d Doctor) hub(ctx context.Context) []Finding {
	if d.Settings.Offline {
		return []Finding{passed("hub", "not contacted, as this node is offline")}
	}
	f := Finding{
		Check: "hub", Severity: overview.Degraded,
		Fix: "Check the network and HTTPS_PROXY, or set HF_ENDPOINT to a mirror. Models on disk work without it, and --offline stops the tries.",
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, strings.TrimRight(d.Settings.HubEndpoint, "/")+hubProbe, nil)
	if err != nil || request.URL.Host == "" {
		f.Message, f.Fix = "HF_ENDPOINT is not a URL.", "Set it to one such as https://huggingface.co, or unset it."
		return []Finding{f}
	}
	name, began := (&url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host}).String(), time.Now()
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		f.Message = fmt.Sprintf("%s cannot be reached: %v.", name, cmp.Or(errors.Unwrap(err), err))
		return []Finding{f}
	}
	defer reply.Body.Close()
	// Other errors are fine: a mirror may lack that model, or need a token.
	if reply.StatusCode >= 500 || reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusForbidden {
		f.Message = fmt.Sprintf("%s answers %s.", name, reply.Status)
		return []Finding{f}
	}
	return []Finding{passed("hub", "%s answers in %s", name, overview.Duration(time.Since(began)))}
}

func (d Doctor) listen(network string, port int) error {
	address := ":" + strconv.Itoa(port)
	if d.Settings.Bind.IsValid() {
		address = net.JoinHostPort(d.Settings.Bind.String(), strconv.Itoa(port))
	}
	if network == "udp" {
		socket, err := net.ListenPacket(network, address)
		if err != nil {
			return err
		}
		return socket.Close()
	}
	socket, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	return socket.Close()
}

func (d Doctor) ports(context.Context) (findings []Finding) {
	if d.Running { // Binding a runner port to test it could make a runner fail.
		return []Finding{passed("ports", "held by the running node")}
	}
	s := d.Settings
	try := func(network string, port uint16, flag string) {
		if err := d.listen(network, int(port)); err != nil {
			findings = append(findings, Finding{
				Check: "ports", Severity: overview.Broken,
				Message: fmt.Sprintf("%s port %d cannot be used: %v.", strings.ToUpper(network), port, cmp.Or(errors.Unwrap(err), err)),
				Fix:     "Check --bind, choose another port with " + flag + ", or stop the program that has it:", Command: fmt.Sprintf("lsof -nP -i %s:%d", network, port),
			})
		}
	}
	if try("udp", s.MeshPort, "--mesh-port"); !s.NoAPI {
		try("tcp", s.APIPort, "--api-port")
	}
	free := 0
	for port := s.RunnerPorts.First; port <= s.RunnerPorts.Last && free < 2; port++ {
		if d.listen("tcp", port) == nil {
			free++
		}
	}
	if free < 2 && !s.NoWorker {
		findings = append(findings, Finding{
			Check: "ports", Severity: overview.Degraded, Fix: "Choose another range with --runner-ports.",
			Message: fmt.Sprintf("A shard of a split model needs two of TCP %d-%d, and they are taken.", s.RunnerPorts.First, s.RunnerPorts.Last),
		})
	}
	if findings == nil {
		return []Finding{passed("ports", "TCP %d for the API, UDP %d for the mesh and TCP %d-%d for shards are free", s.APIPort, s.MeshPort, s.RunnerPorts.First, s.RunnerPorts.Last)}
	}
	return findings
}

const macFirewall = "/usr/libexec/ApplicationFirewall/socketfilterfw"

// activeFirewall returns the name of an enabled firewall, and the command that opens exo's ports. It does
// not check the rules, which only root can read.
func (d Doctor) activeFirewall(ctx context.Context) (name, allowCommand string) {
	s := d.Settings
	switch {
	case d.goos == "darwin" && strings.Contains(d.tool(ctx, macFirewall, "--getglobalstate"), "State = 2"):
		return "macOS's firewall, which blocks all incoming connections,", "sudo " + macFirewall + " --setblockall off"
	case d.goos == "darwin" && strings.Contains(d.tool(ctx, macFirewall, "--getglobalstate"), "State = 1"):
		return "macOS's firewall", fmt.Sprintf(`sudo %[1]s --add "$(command -v exo)" && sudo %[1]s --unblockapp "$(command -v exo)"`, macFirewall)
	case d.goos == "darwin":
	case d.tool(ctx, "systemctl", "is-active", "firewalld") == "active":
		return "firewalld", fmt.Sprintf("sudo firewall-cmd --permanent --add-port=%d/udp --add-port=%d/udp --add-port=%d-%d/tcp && sudo firewall-cmd --reload",
			s.DiscoveryPort, s.MeshPort, s.RunnerPorts.First, s.RunnerPorts.Last)
	case d.tool(ctx, "grep", "-x", "ENABLED=yes", "/etc/ufw/ufw.conf") != "":
		// The runners' ports have no encryption, so they are not opened to everyone.
		return "ufw", fmt.Sprintf("sudo ufw allow proto udp from YOUR_SUBNET to any port %d,%d && sudo ufw allow proto tcp from YOUR_SUBNET to any port %d:%d",
			s.DiscoveryPort, s.MeshPort, s.RunnerPorts.First, s.RunnerPorts.Last)
	}
	return "", ""
}

func (d Doctor) firewall(ctx context.Context) []Finding {
	// If the mesh works over UDP but the ranks never connect, TCP is blocked.
	stuck := slices.ContainsFunc(d.cluster.Incidents, func(i overview.Incident) bool {
		return i.Outcome != core.Recovered && i.Outcome != core.Unloaded && i.Phase == cluster.Connecting
	})
	name, allowCommand := d.activeFirewall(ctx)
	f := Finding{Check: "firewall", Severity: overview.Degraded, Fix: "Let exo through, if you have not:", Command: allowCommand}
	switch blocked := d.warned("peer_unreachable", "missing_link", "split_cluster"); {
	case stuck:
		f.Message = "The nodes link, but their shards could not connect, as when a firewall blocks TCP."
		f.Fix = fmt.Sprintf("Let TCP %d-%d through on every node, to exo's Python.", d.Settings.RunnerPorts.First, d.Settings.RunnerPorts.Last)
	case name == "" && blocked:
		return []Finding{passed("firewall", "none was found here, so look at the other computer's and the router's")}
	case name == "":
		return []Finding{passed("firewall", "none was found, and nothing points to one")}
	case blocked:
		f.Message = name + " is on, and some nodes cannot reach each other."
	default:
		f.Severity, f.Message = overview.Notice, name+" is on, and may keep other nodes out."
	}
	return []Finding{f}
}
