// Package uninstall removes what exo has put on a computer, and nothing else.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"exo/cmd/internal/client"
	"exo/cmd/internal/local"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/http/overview"
	"exo/storage/models"
)

// stopLimit allows for the minute that a node may take to hand its shards over.
const stopLimit = 90 * time.Second

// A Service is one that exo may have installed.
type Service struct {
	service.Manager
	Name string
	// AsRoot are the arguments with which root removes it. They are empty if its user can.
	AsRoot string
}

// An Installation is the places where exo may have put something.
type Installation struct {
	Paths    settings.Paths
	Services []Service
	Login    service.LoginItem
	Models   *models.Store
	// Program is exo's path.
	Program string
	IsRoot  bool
}

func (i Installation) installed() []Service {
	return slices.DeleteFunc(slices.Clone(i.Services), func(s Service) bool { return !s.Installed() })
}

// Plan names what Remove would remove, apart from the models. It fails if that needs root.
func (i Installation) Plan() (parts []string, err error) {
	for _, s := range i.installed() {
		parts = append(parts, s.Name+" "+s.File)
		if s.AsRoot != "" && !i.IsRoot {
			err = errors.Join(err, fmt.Errorf("%s needs root. First run: sudo %s %s", s.Name, overview.ShellWord(i.Program), s.AsRoot))
		}
	}
	if exists(i.Login.File) {
		parts = append(parts, "the login item "+i.Login.File)
	}
	if len(engineFiles(i.Paths.Engine)) > 0 {
		parts = append(parts, "the engine in "+i.Paths.Engine)
	}
	return parts, err
}

// Downloads describes the models that exo has downloaded, or is empty if there are none.
func (i Installation) Downloads() string {
	count, bytes := i.Models.Downloaded()
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", overview.Count(count, "downloaded model"), overview.Size(bytes))
}

// CheckStopped fails if the app runs, or a node that no service will stop. The app may call exo itself.
func (i Installation) CheckStopped() error {
	if app, _ := local.ReadLocked(local.AppPIDFile(i.Paths)); app != "" && app != strconv.Itoa(os.Getppid()) {
		return errors.New("exo-app is running. Choose Uninstall in its menu, or quit it first")
	}
	if len(i.installed()) == 0 && local.Running(i.Paths.PIDFile) {
		pid, _ := local.ReadLocked(i.Paths.PIDFile)
		return fmt.Errorf("a node is running, as process %s. Stop it first", pid)
	}
	return nil
}

// Remove carries out the plan, and reports each part once it is gone. After a failure it can be run again.
func (i Installation) Remove(ctx context.Context, deleteModels bool, removed func(part string)) error {
	if err := i.removeServices(ctx, removed); err != nil {
		return err
	}
	engine := engineFiles(i.Paths.Engine)
	if err := errors.Join(i.CheckStopped(), checkUnused(engine)); err != nil {
		return err
	}
	var errs []error
	remove := func(present bool, part string, do func() error) {
		if err := do(); err != nil {
			errs = append(errs, fmt.Errorf("cannot remove %s: %w", part, err))
		} else if present {
			removed(part)
		}
	}
	remove(exists(i.Login.File), "the login item "+i.Login.File, i.Login.Disable)
	if len(engine) > 0 {
		remove(true, "the engine in "+i.Paths.Engine, func() error { return removeEngine(i.Paths.Engine, engine) })
	}
	if downloads := i.Downloads(); deleteModels {
		remove(downloads != "", downloads, i.Models.DeleteDownloads)
	}
	return errors.Join(errs...)
}

func (i Installation) removeServices(ctx context.Context, removed func(part string)) error {
	services := i.installed()
	for _, s := range services {
		if err := s.Uninstall(ctx); err != nil {
			return err
		}
		removed(s.Name + " " + s.File)
	}
	// launchd may return while the node is still stopping.
	for deadline := time.Now().Add(stopLimit); len(services) > 0 && local.Running(i.Paths.PIDFile) && time.Now().Before(deadline); {
		if err := client.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// A Leftover is something that stays, and how to remove it.
type Leftover struct{ What, How string }

// Leftovers names only exo's own files, since EXO_HOME may be a folder with others in it.
func (i Installation) Leftovers() (left []Leftover) {
	p := i.Paths
	files := func(what string, paths ...string) {
		var words []string
		for _, path := range paths {
			if exists(path) {
				words = append(words, overview.ShellWord(path))
			}
		}
		if words != nil {
			left = append(left, Leftover{what, "rm -r " + strings.Join(words, " ")})
		}
	}
	// The models come first, since exo needs its settings to find them.
	if downloads := i.Downloads(); downloads != "" {
		left = append(left, Leftover{downloads, "exo uninstall --delete-models"})
	} else if dirs := slices.DeleteFunc(slices.Concat([]string{p.DefaultModelsDir}, p.ModelsDirs), isEmpty); len(dirs) > 0 {
		left = append(left, Leftover{"what exo did not download, in " + strings.Join(dirs, " and "), `"exo models" lists the models, and "exo rm" deletes one`})
	}
	files("this node's keys and settings", p.Identity, p.ClusterKey, p.ConfigFile)
	files("the cluster's state, with its members and API keys", p.EventLog)
	files("your model cards", p.CustomCards)
	files("logs and caches", filepath.Dir(p.LogFile), p.Traces, p.DiskCacheDir, p.VerifiedDir, filepath.Join(p.Cache, "pdfium"),
		p.Onboarding, p.PIDFile, local.AppPIDFile(p))
	return append(left, Leftover{"the program, " + i.Program, "remove its package, or else delete it and any exo-app beside it"})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) == 0
}

// removeIfEmpty leaves a link or a file of the same name, which os.Remove would not.
func removeIfEmpty(dir string) { _ = syscall.Rmdir(dir) }
