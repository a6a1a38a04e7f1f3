package models

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestNoLinkMakesAReadOnlyFolderWritable(t *testing.T) {
	unfinished := without(tinyModel(), weightsFile)
	for name, alias := range map[string]func(guarded, other string) (Config, error){
		"the root is a link": func(guarded, other string) (Config, error) {
			return Config{DefaultDir: other + "/alias", ReadOnlyDirs: []string{guarded}}, os.Symlink(guarded, other+"/alias")
		},
		"the read-only root is a link": func(guarded, other string) (Config, error) {
			return Config{DefaultDir: guarded, ReadOnlyDirs: []string{other + "/alias"}}, os.Symlink(guarded, other+"/alias")
		},
		"the folder is a link": func(guarded, other string) (Config, error) {
			return Config{DefaultDir: other, ReadOnlyDirs: []string{guarded}}, os.Symlink(guarded+"/"+tinyFolder, other+"/"+tinyFolder)
		},
		"the read-only folder is a link": func(guarded, other string) (Config, error) {
			return Config{DefaultDir: guarded, ReadOnlyDirs: []string{other}}, os.Symlink(guarded+"/"+tinyFolder, other+"/"+tinyFolder)
		},
	} {
		t.Run(name, func(t *testing.T) {
			guarded := rootWith(t, unfinished)
			config, err := alias(guarded, t.TempDir())
			store := newMockHub(t, tinyModel(), nil).store(t, config)
			must(t, errors.Join(err, store.Delete(tinyID)))
			_, err = store.Fetch(t.Context(), tinyCard, nil)
			wantError(t, err, "no models directory is writable")
			wantFolder(t, filepath.Join(guarded, tinyFolder), unfinished)
		})
	}
}

func TestAWritableRootMayLieInAReadOnlyOne(t *testing.T) {
	outer := t.TempDir()
	fetchTiny(t, newMockHub(t, tinyModel(), nil).store(t, Config{DefaultDir: filepath.Join(outer, "exo"), ReadOnlyDirs: []string{outer}}))
}
