package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"exo/cmd/exo-app/internal/menu"
	"exo/cmd/internal/client"
	"exo/cmd/internal/service"
	"exo/cmd/internal/trust"
	"exo/http/overview"
)

// Do carries out a click, and reports a failure to the user. It may block for as long as a dialog is open.
func (a *App) Do(action menu.Action) {
	if err := a.do(action); err != nil && !errors.Is(err, context.Canceled) && a.ctx.Err() == nil {
		a.Desktop.Notify(menu.NewNotice("That did not work", err.Error()))
	}
	a.pollSoon()
}

func (a *App) do(action menu.Action) error {
	switch action.Verb {
	case menu.Quit:
		a.quit()
		return nil
	case menu.StartNode:
		a.update(a.startNode)
		return nil
	case menu.OpenLog:
		return a.openFile(a.Settings.LogFile)
	case menu.ToggleLogin:
		return a.toggleLogin()
	case menu.Uninstall:
		return a.withDialogs(a.uninstall)
	case menu.Join:
		return a.withDialogs(a.join)
	}
	api, view := a.connection()
	if api == nil {
		return errNoNode
	}
	switch action.Verb {
	case menu.OpenPage:
		return a.openPage(api, action.Page)
	case menu.CopyAddress:
		return a.Desktop.Copy(api.URL + "/v1")
	case menu.Invite:
		return a.invite(api)
	case menu.CopyInvitation:
		return a.copyInvitation()
	case menu.Unload:
		return api.Unload(a.ctx, action.Instance)
	case menu.Drain, menu.Undrain:
		return api.SetDrained(a.ctx, view.Self, action.Verb == menu.Drain)
	}
	return nil
}

var errNoNode = errors.New("the node is away")

func (a *App) withDialogs(do func() error) error {
	if !a.dialog.TryLock() {
		return errors.New("close exo's other dialog first")
	}
	defer a.dialog.Unlock()
	return do()
}

func (a *App) openFile(path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	return a.Desktop.Open((&url.URL{Scheme: "file", Path: path}).String())
}

func (a *App) openPage(api *client.Client, page string) error {
	switch {
	case api.Key() != "":
		file, err := a.signIn.write(api.URL + "/?page=" + page + "#key=" + api.Key())
		if err != nil {
			return err
		}
		return a.openFile(file)
	case page == "": // With no page, the dashboard welcomes a new user.
		return a.Desktop.Open(api.URL + "/")
	}
	return a.Desktop.Open(api.URL + "/#/" + page)
}

func (a *App) toggleLogin() error {
	if a.Login.Enabled() {
		return a.Login.Disable()
	}
	variables, withheld := service.Environment()
	if slices.Contains(withheld, trust.KeyVariable) {
		return fmt.Errorf(`%s is not written into a login item. Store the key with "exo key set", and unset the variable`, trust.KeyVariable)
	}
	return a.Login.Enable(a.Self, variables)
}

// invite uses no dialog, which would have the code on its command line.
func (a *App) invite(api *client.Client) error {
	invitation, err := api.Invite(a.ctx)
	if err != nil {
		return err
	}
	lasts := time.Duration(invitation.ExpiresInSeconds * float64(time.Second))
	a.update(func() { a.state.Invitation, a.invitationEnds = invitation.Code, time.Now().Add(lasts) })
	a.Desktop.Notify(menu.NewNotice("The invitation is "+invitation.Code,
		fmt.Sprintf(`On the other computer, within %s, choose "Join a cluster" or run "exo join %s".`, overview.Duration(lasts), invitation.Code)))
	return nil
}

func (a *App) copyInvitation() error {
	a.mu.Lock()
	code := a.state.Invitation
	a.mu.Unlock()
	if code == "" {
		return errors.New("the invitation has ended")
	}
	return a.Desktop.Copy(code)
}

func (a *App) join() error {
	const title = "Join a cluster"
	typed, err := a.Desktop.Ask(a.ctx, title, `Type the code from "Invite a computer" on a member:`)
	if err != nil {
		return err
	}
	code := strings.TrimPrefix(strings.TrimSpace(typed), "exo join ") // The dashboard copies the whole command.
	try := func(merge bool) (overview.Neighbour, error) {
		api, _ := a.connection() // The node may have restarted behind the dialog.
		if api == nil {
			return overview.Neighbour{}, errNoNode
		}
		return api.Join(a.ctx, code, a.Settings.Peers, merge)
	}
	inviter, err := try(false)
	if client.HasStatus(err, http.StatusConflict) {
		if _, err := a.Desktop.Choose(a.ctx, title, "Merge the clusters? Note that "+err.Error()+".", "Merge", ""); err != nil {
			return err
		}
		inviter, err = try(true)
	}
	if err == nil {
		a.Desktop.Notify(menu.NewNotice("Joined the cluster of "+inviter.Name, ""))
	}
	return err
}
