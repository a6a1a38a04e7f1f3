package app

import (
	"errors"
	"os/exec"
	"strings"
)

// uninstall leaves the work to "exo uninstall", and shows what that prints.
func (a *App) uninstall() error {
	const title = "Uninstall exo"
	plan, err := a.exoUninstall("--dry-run")
	if err != nil {
		return a.Desktop.Tell(a.ctx, title, err.Error())
	}
	keeping, deleting := "Uninstall", ""
	if withModels, _ := a.exoUninstall("--dry-run", "--delete-models"); withModels != plan { // There are some.
		keeping, deleting = "Uninstall, keep the models", "Uninstall, delete the models"
	}
	choice, err := a.Desktop.Choose(a.ctx, title, plan, keeping, deleting)
	if err != nil {
		return err
	}
	models := "--keep-models"
	if choice == deleting {
		models = "--delete-models"
	}
	stopped := a.stopNode()
	report, err := a.exoUninstall("--yes", models)
	if err != nil {
		if stopped {
			a.update(a.startNode)
		}
		return a.Desktop.Tell(a.ctx, title, err.Error())
	}
	defer a.quit()
	return a.Desktop.Tell(a.ctx, title, report)
}

// exoUninstall is not cancelled by a quit, which would leave half of the files.
func (a *App) exoUninstall(flags ...string) (string, error) {
	output, err := exec.Command(a.Exo, append([]string{"uninstall"}, flags...)...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil && text != "" {
		err = errors.New(text)
	}
	return text, err
}
