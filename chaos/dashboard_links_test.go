//go:build clients

package chaos

import (
	"fmt"
	"net/http"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

const (
	savedLink = "form:has([data-action=remove-link])"
	newLink   = "form[data-link='']"
)

func role(form, instance, side string) string {
	return fmt.Sprintf("%s [name=%q][value=%q]", form, instance, side)
}

func TestDashboardLoadsTracesAndEditsALinkedPair(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Start("a", disaggregating, rig.Args("--trace")), c.Start("b", disaggregating)
	c.Settle()
	page := browser.Open(t, a.API.URL+"/#/models")
	page.Click(fmt.Sprintf(".variant[data-model=%q]", rig.Model), "")
	page.Click("[data-pair] button", "Load")
	page.See(".instance[data-state=ready] .badge", "^prefill$")
	page.See(".instance[data-state=ready] .badge", "^decode$")

	page.Click(".instance button", "Chat")
	importChat(t, page, "long", 1, longCount().Messages[1].Content, "Go on.")
	page.Click("#conversations a", "long")
	page.Click(finishedAnswer+" button", "Regenerate")
	page.See(finishedAnswer+" footer", `1\d{3} tokens prefilled by a linked instance`)
	page.Click("nav a", "Traces")
	page.See(".lanes .legend li", "prefill/remote")

	page.Click("nav a", "Links")
	saved := func(selector, property string) string {
		return browser.Eval[string](page, fmt.Sprintf("document.querySelector(%q)?.%s", savedLink+selector, property))
	}
	id, first, second := saved("", "dataset.link"), saved(" [value=prefill]:checked", "name"), saved(" [value=decode]:checked", "name")
	link := func(prefill, decode string) {
		page.Click(role(newLink, prefill, "prefill"), "")
		page.Click(role(newLink, decode, "decode"), "")
		page.Click(newLink+" button", "Link them")
	}
	link(first, second)
	page.See("#toasts .error", "already prefills for")
	link(second, first)
	page.See("#toasts .error", "cannot be linked both ways")
	page.Complaints()

	// A choice that was not saved goes with the page, and makes way for a change from elsewhere.
	page.Click(role(savedLink, first, ""), "")
	page.Click("nav a", "Downloads")
	page.Click("nav a", "Links")
	page.See(role(savedLink, first, "prefill")+":checked", "")
	page.Click(role(savedLink, first, "decode"), "")
	page.Click(role(savedLink, first, ""), "")
	_, err := b.API.Send(http.MethodPut, "/v1/instance-links/"+id, fmt.Appendf(nil, `{"prefill_instances": [%q], "decode_instances": [%q]}`, second, first))
	rig.Check(t, err)
	page.See(role(savedLink, first, "decode")+":checked", "")

	page.Click(savedLink+" button", "Remove")
	page.Miss(savedLink)
	link(first, second)
	page.See(role(savedLink, first, "prefill")+":checked", "")
}

func TestDashboardWarnsOfALinkThatCannotHelp(t *testing.T) {
	c := rig.OnLoopback(t)
	front, worker := c.Start("front", disaggregating, rig.Args("--no-worker")), c.Start("worker")
	c.Settle()
	browser.Open(t, worker.API.URL+"/#/links").See("#page-links .empty", "Links are off.*--disaggregation")

	front.Pin("one", rig.Model, []*rig.Node{worker}, 0, 30)
	front.Pin("two", rig.Model, []*rig.Node{worker}, 0, 30)
	page, name := browser.Open(t, front.API.URL+"/#/links"), `\S+-`+worker.ID[:4]
	page.See(newLink+" .problem", "no effect: node "+name+" runs without --disaggregation")
	front.Link("one", "two")
	page.See(savedLink+" .alert", "Both ends run on "+name+",")
	page.Click("nav a", "Cluster")
	page.See("[data-code=link_shares_node]", "run on "+name+",")
}
