//go:build clients

package chaos

import (
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func TestDashboardPatchesKeepRowsAndShowTheNodesChoices(t *testing.T) {
	page := browser.Open(t, rig.OnLoopback(t).Start("a", rig.Args("--no-worker")).API.URL+"/#/downloads")
	page.Await(`(import("/ui/assets/markup.js").then(({patch}) => window.show = (rows, side) => patch(window.box, "<ul>" +
		rows.map((id) => "\n<li id=" + id + "><button>" + id + "</button></li>").join("") + "</ul><form><select name=pick>" +
		["x", "y", "z"].map((v) => "<option" + (v === side ? " selected>" : ">") + v).join("") + "</select>" +
		["x", "y", "z"].map((v) => "<input type=radio name=side value=" + v + (v === side ? " checked>" : ">")).join("") + "</form>")),
		window.box ??= document.getElementById("page-downloads").appendChild(document.createElement("div")), window.show)`)
	page.Await(`(show(["b", "c"], "x"), true)`)
	page.Click("[name=side][value=y]", "")
	page.Choose("[name=pick]", "y")
	page.Click("#c button", "")

	for _, step := range []struct{ rows, side, want string }{
		{`["a", "b", "c"]`, "x", "abc c y y"}, // A choice that is not saved yet survives other changes.
		{`["c", "d"]`, "z", "cd c z z"},
	} {
		got := browser.Eval[string](page, `(show(`+step.rows+`, "`+step.side+`"), [box.querySelector("ul").textContent.replace(/\s/g, ""),
			document.activeElement.textContent, ...new FormData(box.querySelector("form")).values()].join(" "))`)
		if got != step.want {
			t.Errorf("the rows, the focus and the choices are %q, want %q", got, step.want)
		}
	}
}

func TestDashboardSignsEveryTabOutAndSaysWhy(t *testing.T) {
	key := rig.NewKey(t)
	node := rig.OnLoopback(t).Start("a", rig.Keyed(key), rig.Args("--no-worker"))
	page := browser.Open(t, node.API.URL+"/#/chat")
	page.Type("[name=key]", key.Cluster+"\r")
	page.See("#sign-in-problem", "That is the cluster key.*exo key show --api")
	page.Type("[name=key]", "123-456-789\r")
	page.See("#sign-in-problem", "That is an invitation")

	page.Type("[name=key]", node.MustExo("api-key", "create", "old")+"\r")
	page.Type("#prompt", "Half a thou")
	node.MustExo("api-key", "revoke", "old")
	page.See("#sign-in-problem", "revoked or replaced")
	page.Complaints()
	page.Type("[name=key]", key.API+"\r")
	awaitValue(page, "#prompt", "Half a thou")

	importChat(t, page, "private", 1, "A secret.")
	other := page.Tab(node.API.URL + "/#/chat")
	other.Type("[name=key]", key.API+"\r")
	other.See("#conversations a", "private")
	other.Click("#sign-out", "")
	other.See("#sign-in", "needs an API key")
	page.See("#sign-in-problem", "signed out in another tab")
	page.Miss("#conversations a")
}

func TestDashboardFitsAPhone(t *testing.T) {
	page := browser.Open(t, rig.OnLoopback(t).Start("a", rig.Args("--no-worker", "--disaggregation")).API.URL+"/#/cluster")
	page.Resize(900, 600)
	page.Await(`document.querySelector("nav").scrollWidth <= document.querySelector("nav").clientWidth`)
	page.Resize(320, 600)
	for _, name := range browser.Eval[struct{ Names []string }](page, `{names: [...document.querySelectorAll("nav a")].map((a) => a.text)}`).Names {
		page.Click("nav a", name)
		page.See("nav [aria-current]", name)
		page.Await(`[...document.querySelectorAll("nav a")].every((a) => a.getBoundingClientRect().x >= 0 && a.getBoundingClientRect().right <= innerWidth)`)
		page.Await(`Math.max(main.scrollWidth, document.body.scrollWidth) <= innerWidth`)
	}
}
