//go:build clients

package chaos

import (
	"fmt"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func TestDashboardKeepsTheChosenTraceAndListsNewOnes(t *testing.T) {
	node := rig.OnLoopback(t).Serve("a", rig.Args("--trace"))
	page := browser.Open(t, node.API.URL+"/#/traces")
	ask := func(times int) {
		for range times {
			node.Ask(rig.Counting(1))
		}
	}
	awaitRows := func(count int) { page.Await(fmt.Sprint(`document.querySelectorAll("#traces a").length === `, count)) }
	page.See("#traces .empty", "No request")
	ask(12)
	awaitRows(12)

	page.Click("#traces li:last-child a", "")
	page.See("#traces li:last-child[aria-current]", "")
	oldest := browser.Eval[string](page, `location.hash.split("/")[2]`)
	page.Reload()
	page.Await(`((row) => row && row.getBoundingClientRect().bottom <= Math.min(innerHeight, traces.getBoundingClientRect().bottom))(
		document.querySelector("#traces [aria-current]"))`)
	page.DoubleClick("#traces li:first-child button", "Delete", func() { awaitRows(11) })
	page.See("#trace header", oldest)
	page.Click("#trace button", "Download")
	page.Downloaded("trace_" + oldest + ".json")
	ask(2)
	awaitRows(13)

	page.Click("button", "Delete all")
	ask(1)
	page.Click("#confirm-yes", "")
	page.See("#traces .empty", "No request")
	ask(1)
	awaitRows(1)
	page.Await(`location.hash = "/traces/` + oldest + `"`)
	page.See("#trace", "This trace is gone")
}
